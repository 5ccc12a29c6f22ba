// Owns everything that reads go through: the node's cache, its stores and its layers.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "fs/layer/layer_device.h"

namespace dsec {

// Keeps one Layer for each digest that is in use. Safe for concurrent use. All layers and devices
// that the table returns must be destroyed before the table.
class LayerTable {
 public:
  struct Options {
    Path cache_directory;
    Path layer_directory;
    uint64_t cache_size = 0;
    Duration read_deadline = std::chrono::seconds(60);
    StoreTable::Opener open_store = OpenStore;
    // If this is not set, layers do not use profiles.
    std::function<std::unique_ptr<Prefetcher>(Layer&)> make_prefetcher;
    Path failed_reads;
    // A directory store with the node's own copies of layers. It is tried last, for the layers that
    // it has.
    Path local_copies;
  };

  explicit LayerTable(Options options);
  ~LayerTable();

  // The layer is not loaded yet, unless it is already in use. `name` must have a digest.
  std::shared_ptr<Layer> Open(const LayerRef& name, const std::vector<ChunkFetcher*>& stores);
  std::shared_ptr<Layer> Open(const LayerRef& name, const std::vector<std::string>& addresses) {
    return Open(name, stores_.Open(addresses));
  }
  // Returns the store of local copies if it has that layer or environment, and otherwise an empty
  // list.
  std::vector<ChunkFetcher*> LocalCopyOf(const Digest& digest);
  std::vector<std::shared_ptr<Layer>> InUse();
  // Returns null unless the layer is in use.
  std::shared_ptr<Layer> Find(const Digest& layer);
  std::shared_ptr<LayerDevice> NewDevice(std::shared_ptr<Layer> layer,
                                         LayerDevice::Form form = LayerDevice::Form::kData);

  // Runs `action` if the layer is not in use. No layer can be opened while it runs.
  void IfUnused(const Digest& layer, const std::function<void()>& action);

  // Returns the counters under the names that `dsecfsd status` shows.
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

  std::mutex mutex_;  // Guards layers_.
  std::unordered_map<Digest, std::weak_ptr<Layer>> layers_;

  ThreadPool helpers_;
  ThreadPool retries_;
  ThreadPool background_;
};

}  // namespace dsec
