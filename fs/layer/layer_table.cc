#include "fs/layer/layer_table.h"

#include <unistd.h>

#include <bit>

#include "base/process.h"
#include "layerstore/format/keys.h"

namespace dsec {
namespace {

// Enough for the chunks that a few cold starts have fetched but not yet read. Chunks that do not
// fit are decompressed a second time.
constexpr uint64_t kMemoryCacheSize = 48 * kMiB;
// Each layer whose store is failing occupies one thread for its retries.
constexpr size_t kMaxBackgroundThreads = 1024;

}  // namespace

LayerTable::LayerTable(Options options)
    : options_(std::move(options)),
      cache_(options_.cache_directory, options_.cache_size, kMemoryCacheSize),
      stores_(options_.open_store, cache_),
      helpers_(CoreCount()),
      retries_(kMaxBackgroundThreads),
      background_(kMaxBackgroundThreads) {}

LayerTable::~LayerTable() {
  // The thread pools and the fetchers give each other work. Stopped fetchers create no new work, so
  // they are stopped first.
  stop_.request_stop();
  for (ChunkFetcher* fetcher : stores_.All()) fetcher->Stop();
  background_.AwaitIdle();
  helpers_.AwaitIdle();
  retries_.AwaitIdle();
  background_.AwaitIdle();
  for (ChunkFetcher* fetcher : stores_.All()) fetcher->Stop();
  failed_reads_.AwaitIdle();
}

std::vector<ChunkFetcher*> LayerTable::LocalCopyOf(const Digest& digest) {
  const Path manifest = options_.local_copies / keys::Manifest(digest);
  if (options_.local_copies.empty() || access(manifest.c_str(), F_OK) != 0) return {};
  return stores_.Open({options_.local_copies});
}

std::vector<std::shared_ptr<Layer>> LayerTable::InUse() {
  std::vector<std::shared_ptr<Layer>> used;
  const std::scoped_lock lock(mutex_);
  for (const auto& [digest, entry] : layers_) {
    if (std::shared_ptr<Layer> layer = entry.lock()) used.push_back(std::move(layer));
  }
  return used;
}

std::shared_ptr<Layer> LayerTable::Find(const Digest& layer) {
  const std::scoped_lock lock(mutex_);
  const auto found = layers_.find(layer);
  return found != layers_.end() ? found->second.lock() : nullptr;
}

std::shared_ptr<Layer> LayerTable::Open(const LayerRef& name,
                                        const std::vector<ChunkFetcher*>& stores) {
  const std::vector<ChunkFetcher*> local_copies = LocalCopyOf(*name.digest());
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Layer> layer = layers_[*name.digest()].lock();
  if (!layer) {
    const ReadContext context{
        cache_,        background_, retries_, options_.read_deadline, stop_.get_token(),
        failed_reads_, &stores_};
    layers_[*name.digest()] = layer =
        std::make_shared<Layer>(context, name, options_.layer_directory);
    if (options_.make_prefetcher) layer->set_prefetcher(options_.make_prefetcher(*layer));
    // Remove expired entries only when the table's size doubles, which keeps the average cost for
    // each layer constant.
    if (std::has_single_bit(layers_.size())) {
      std::erase_if(layers_, [](const auto& entry) { return entry.second.expired(); });
    }
  }
  layer->source().UseStores(stores);
  layer->source().AddStores(local_copies);
  return layer;
}

std::shared_ptr<LayerDevice> LayerTable::NewDevice(std::shared_ptr<Layer> layer,
                                                   LayerDevice::Form form) {
  return std::make_shared<LayerDevice>(std::move(layer), form, helpers_, counters_);
}

void LayerTable::IfUnused(const Digest& layer, const std::function<void()>& action) {
  const std::scoped_lock lock(mutex_);
  const auto found = layers_.find(layer);
  if (found == layers_.end() || found->second.expired()) action();
}

std::map<std::string, uint64_t> LayerTable::Counters() {
  std::map<std::string, uint64_t> counters = {{"cache_bytes", cache_.disk().size()},
                                              {"cache_capacity", cache_.disk().capacity()},
                                              {"reads", counters_.reads},
                                              {"read_errors", counters_.errors},
                                              {"waits", counters_.waits},
                                              {"waiting", counters_.waiting},
                                              {"wait_microseconds", counters_.wait_microseconds},
                                              {"touched_bytes", counters_.touched_bytes},
                                              {"fetched_bytes", 0},
                                              {"requests", 0},
                                              {"failed_requests", 0}};
  for (const ChunkFetcher* fetcher : stores_.All()) {
    counters["fetched_bytes"] += fetcher->store()->bytes();
    counters["requests"] += fetcher->store()->requests();
    counters["failed_requests"] += fetcher->store()->traffic().failed_requests;
    fetcher->store()->traffic().AddTo(counters, fmt::format("store/{}/", fetcher->store()->Name()));
  }
  for (const std::shared_ptr<Layer>& layer : InUse()) {
    // Metrics need no token, so they do not name what a project committed.
    const bool is_named = layer->loaded() && layer->manifest().project.empty();
    const LayerRef name = is_named ? layer->name() : LayerRef(*layer->name().digest());
    const std::string prefix = fmt::format("layer/{}/", name.ToString());
    layer->source().traffic().AddTo(counters, prefix);
    const auto placement = layer->source().placement();
    counters[prefix + "stored_bytes"] = placement ? placement->stored_bytes : 0;
  }
  return counters;
}

}  // namespace dsec
