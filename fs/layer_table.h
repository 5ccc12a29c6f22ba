#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "fs/device.h"

namespace dsec {

// The read side of a node, put together: its cache, one fetcher a store, and one Layer a digest.
// Safe for concurrent use. All that it hands out must be dropped before it is destroyed.
class LayerTable {
 public:
  struct Options {
    Path cache_directory;
    Path layer_directory;
    uint64_t cache_size = 0;
    Duration read_deadline = std::chrono::seconds(60);
    std::function<std::shared_ptr<ObjectStore>(const std::string&)> open_store = OpenStore;
    bool use_profiles = true;
    Path failed_reads;
  };

  explicit LayerTable(Options options);
  ~LayerTable();

  // Reads through these are counted, and teach the node how far each store is.
  StoreList Stores(const std::vector<std::string>& locations);
  // Not loaded yet, unless someone else holds it. `name` is pinned.
  std::shared_ptr<Layer> Open(const LayerRef& name, const std::vector<std::string>& stores);
  std::shared_ptr<Device> NewDevice(std::shared_ptr<Layer> layer,
                                    Device::Form form = Device::Form::kData);

  // Runs `action` if nobody holds the layer, and lets nobody open any meanwhile.
  void IfUnused(const Digest& layer, const std::function<void()>& action);

  // By the names that `dsecfsd status` shows.
  std::map<std::string, uint64_t> Counters();
  NodeCache& cache() { return cache_; }
  ThreadPool& background() { return background_; }

 private:
  std::vector<Fetcher*> FetchersFor(const std::vector<std::string>& locations);

  const Options options_;
  NodeCache cache_;
  ReadCounters counters_;
  std::stop_source stop_;

  std::mutex mutex_;  // Guards the two below.
  std::map<std::string, std::unique_ptr<Fetcher>> fetchers_;
  std::unordered_map<Digest, std::weak_ptr<Layer>> layers_;

  ThreadPool helpers_;
  ThreadPool background_;
};

}  // namespace dsec
