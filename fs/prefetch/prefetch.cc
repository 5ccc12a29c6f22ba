#include "fs/prefetch/prefetch.h"

#include <algorithm>

#include "fs/layer/profile_player.h"

namespace dsec {
namespace {

// A layer is fetched in steps, to bound the request queue. The steps are large, since the link is
// idle for a round trip between them.
constexpr uint64_t kDeviceBytesAtOnce = 256 * kMiB;

// Returns whether the disk cache already had all of the chunks.
bool AwaitInCache(const Layer& layer, std::vector<IndexedChunk> chunks) {
  NodeCache& cache = layer.context().cache;
  std::erase_if(chunks,
                [&](const IndexedChunk& chunk) { return cache.disk().Contains(chunk.digest); });
  // No reader is waiting for these chunks, so they need not stay in memory.
  layer.AwaitContent(chunks, [&](size_t i, const ChunkPtr&) {
    cache.NoteServed(chunks[i].digest, chunks[i].size);
  });
  return chunks.empty();
}

}  // namespace

PrefetchResult PrefetchWhole(Layer& layer) {
  bool had_all = true;
  for (uint64_t start = 0; start < layer.manifest().device_size; start += kDeviceBytesAtOnce) {
    had_all &= AwaitInCache(layer, layer.AwaitChunksIn({{start, kDeviceBytesAtOnce}}));
  }
  return had_all ? PrefetchResult::kHadAll : PrefetchResult::kFetched;
}

PrefetchResult PrefetchProfile(Layer& layer, const std::optional<Environment>& lender) {
  const auto [profile, pack_store] = FindProfile(layer, lender);
  for (const Trace& trace : profile.traces) {
    const std::vector<bool> all(trace.reads.size(), true);
    AwaitInCache(layer, layer.AwaitChunksIn(FetchTrace(layer, trace, all, pack_store).ranges));
  }
  return profile.traces.empty() ? PrefetchResult::kNoProfile : PrefetchResult::kFetched;
}

}  // namespace dsec
