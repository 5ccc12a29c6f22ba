#include "fs/prefetch/prefetch.h"

#include <algorithm>
#include "fs/prefetch/profile_finder.h"

namespace dsec {
namespace {

// A layer is fetched in steps, to bound the request queue. The steps are large, since the link is
// idle for a round trip between them.
constexpr uint64_t kDeviceBytesAtOnce = 256 * kMiB;

// Returns whether the disk cache already had all of the chunks.
bool AwaitInCache(const Layer& layer, std::vector<IndexedChunk> chunks) {
  NodeCache& cache = layer.context().cache;
  const bool had_all = std::ranges::all_of(
      chunks, [&](const IndexedChunk& chunk) { return cache.disk().Contains(chunk.digest); });
  // A chunk that was only a guess has not been verified. If it is damaged, it must be fetched now.
  std::erase_if(chunks, [&](const IndexedChunk& chunk) {
    return cache.disk().ContainsVerified(chunk.digest);
  });
  // No reader is waiting for these chunks, so they need not stay in memory.
  layer.AwaitContent(chunks, Urgency::kPrefetch, [&](size_t i, const ChunkPtr&) {
    cache.NoteServed(chunks[i].digest, chunks[i].size);
  });
  return had_all;
}

}  // namespace

PrefetchResult PrefetchWhole(Layer& layer) {
  KeepProfile(layer, FindProfile(layer, std::nullopt));
  bool had_all = true;
  for (uint64_t start = 0; start < layer.manifest().device_size; start += kDeviceBytesAtOnce) {
    had_all &= AwaitInCache(layer, layer.AwaitChunksIn({{start, kDeviceBytesAtOnce}}));
  }
  return had_all ? PrefetchResult::kHadAll : PrefetchResult::kFetched;
}

PrefetchResult PrefetchProfile(Layer& layer, const std::optional<Environment>& lender) {
  const Profile profile = FindProfile(layer, lender);
  KeepProfile(layer, profile);
  // The traces may fill half of the cache, so that they cannot evict each other.
  uint64_t room = layer.context().cache.disk().usable() / 2;
  for (const Trace& trace : profile.traces) {
    const Playback playback = FitToLayer(layer, trace);
    std::vector<IndexedChunk> chunks;
    for (const Playback::Step& step : playback.steps()) {
      if (step.chunk.size > room) break;
      room -= step.chunk.size;
      chunks.push_back(step.chunk);
    }
    FetchChunks(layer, trace, chunks);
    AwaitInCache(layer, std::move(chunks));
  }
  return profile.traces.empty() ? PrefetchResult::kNoProfile : PrefetchResult::kFetched;
}

}  // namespace dsec
