#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "fs/layer/layer_device.h"

namespace dsec {

// The read side of a node, put together: its cache, its stores, and one Layer a digest.
// Safe for concurrent use. All that it hands out must be dropped before it is destroyed.
class LayerTable {
 public:
  struct Options {
    Path cache_directory;
    Path layer_directory;
    uint64_t cache_size = 0;
    Duration read_deadline = std::chrono::seconds(60);
    StoreTable::Opener open_store = OpenStore;
    bool use_profiles = true;
    Path failed_reads;
    Path rescued;  // A directory store, which is the last to be tried for the layers that it has.
  };

  explicit LayerTable(Options options);
  ~LayerTable();

  // Not loaded yet, unless someone else holds it. `name` is pinned.
  std::shared_ptr<Layer> Open(const LayerRef& name, const std::vector<ChunkFetcher*>& stores);
  std::shared_ptr<Layer> Open(const LayerRef& name, const std::vector<std::string>& addresses) {
    return Open(name, stores_.Open(addresses));
  }
  // The store of rescued content, if it has that layer or environment.
  std::vector<ChunkFetcher*> RescuedCopy(const Digest& digest);
  // Null unless someone holds it.
  std::shared_ptr<Layer> Find(const Digest& layer);
  std::shared_ptr<LayerDevice> NewDevice(std::shared_ptr<Layer> layer,
                                         LayerDevice::Form form = LayerDevice::Form::kData);

  // Runs `action` if nobody holds the layer, and lets nobody open any meanwhile.
  void IfUnused(const Digest& layer, const std::function<void()>& action);

  // By the names that `dsecfsd status` shows.
  std::map<std::string, uint64_t> Counters();
  uint64_t read_errors() const { return counters_.errors; }
  StoreTable& stores() { return stores_; }
  const FailedReads& failed_reads() const { return failed_reads_; }
  NodeCache& cache() { return cache_; }
  ThreadPool& background() { return background_; }

 private:
  const Options options_;
  NodeCache cache_;
  ReadCounters counters_;
  FailedReads failed_reads_{options_.failed_reads};
  std::stop_source stop_;
  StoreTable stores_;

  std::mutex mutex_;  // Guards the one below.
  std::unordered_map<Digest, std::weak_ptr<Layer>> layers_;

  ThreadPool helpers_;
  ThreadPool background_;
};

}  // namespace dsec
