#include "fs/prefetch/profile_recorder.h"

#include <algorithm>
#include <unordered_set>

#include "base/process.h"
#include "layerstore/format/chunk_codec.h"
#include "layerstore/format/keys.h"
#include "layerstore/read/profile_store.h"
#include "layerstore/read/trace_mapping.h"

namespace dsec {
namespace {

// A profile is meant to speed up a job's start. Beyond these limits, ordinary read-ahead works as
// well.
constexpr uint64_t kMaxTraceBytes = kGiB;
constexpr size_t kMaxTraceReads = 32768;
// Limits how many decompressed chunks are in memory at once.
constexpr size_t kChunksAtOnce = 512;

std::vector<IndexedChunk> DistinctWithinLimits(std::vector<IndexedChunk> chunks) {
  std::unordered_set<Digest> seen;
  uint64_t bytes = 0;
  std::erase_if(chunks, [&](const IndexedChunk& chunk) {
    if (bytes >= kMaxTraceBytes || seen.size() == kMaxTraceReads ||
        !seen.insert(chunk.digest).second) {
      return true;
    }
    bytes += chunk.size;
    return false;
  });
  return chunks;
}

// Builds the trace's pack, and fills in the stored sizes of the trace's reads.
std::string PackOf(const Layer& layer, const std::vector<IndexedChunk>& chunks, Trace& trace) {
  PackBuilder pack;
  for (size_t first = 0; first < chunks.size(); first += kChunksAtOnce) {
    const auto some =
        std::span(chunks).subspan(first, std::min(kChunksAtOnce, chunks.size() - first));
    std::vector<ChunkPtr> plain(some.size());
    layer.AwaitContent(some, [&](size_t i, const ChunkPtr& chunk) { plain[i] = chunk; });
    std::vector<std::string> stored(some.size());
    ParallelFor(some.size(), CoreCount(),
                [&](size_t i) { CompressChunk(plain[i]->view(), stored[i], Effort::kHigh); });
    for (size_t i = 0; i < some.size(); ++i) {
      pack.Add(some[i].digest, some[i].size, stored[i]);
      trace.reads[first + i].chunk.stored_size = static_cast<uint32_t>(stored[i].size());
      layer.context().cache.NoteServed(some[i].digest, some[i].size);
    }
  }
  return std::move(pack).Finish();
}

PublishedProfile Summary(const LayerRef& name, const Trace& trace) {
  PublishedProfile summary{name.Label(), trace.files.size()};
  for (const Trace::Read& read : trace.reads) summary.stored_bytes += read.chunk.stored_size;
  return summary;
}

}  // namespace

PublishedProfile PublishTrace(Layer& layer, const LayerRef& name, ObjectStore& store,
                              uint64_t command, std::vector<IndexedChunk> chunks) {
  if (chunks.empty()) return {name.Label()};
  const ErofsReader& image = layer.files().image();
  const Profile before = ReadProfile(store, name);
  const auto earlier = std::ranges::find_if(before.traces, [&](const Trace& trace) {
    return trace.command == command && trace.layer == *name.digest();
  });
  if (earlier != before.traces.end()) {
    const std::vector<bool> all(earlier->reads.size(), true);
    const std::vector<IndexedChunk> more =
        layer.AwaitChunksIn(MapTrace(*earlier, all, image).ranges);
    chunks.insert(chunks.end(), more.begin(), more.end());
  }
  chunks = DistinctWithinLimits(std::move(chunks));

  Trace trace = TraceOf({chunks.begin(), chunks.end()}, image);
  trace.command = command;
  trace.layer = *name.digest();
  trace.pack = PackId::Random();
  // If the job read nothing new, reuse the earlier pack, so that repeated recordings do not fill
  // the store with copies.
  if (earlier != before.traces.end() && earlier->reads.size() == trace.reads.size() &&
      IsPackOf(*earlier, store.GetIfExists(keys::ProfilePack(earlier->pack)).value_or(""))) {
    trace = *earlier;
  } else {
    store.Put(keys::ProfilePack(trace.pack), PackOf(layer, chunks, trace));
  }
  AddToProfile(store, name, {{trace}});
  return Summary(name, trace);
}

}  // namespace dsec
