#include "fs/prefetch/profile_finder.h"

#include <unordered_set>

#include "layerstore/format/keys.h"
#include "layerstore/read/profile_store.h"
#include "layerstore/read/trace_mapping.h"

namespace dsec {
namespace {

constexpr size_t kLendersOfFile = 2;

std::vector<ChunkFetcher::Want> WantsFromPack(const Trace& trace,
                                              std::unordered_set<Digest>& missing) {
  const auto key = std::make_shared<const std::string>(keys::ProfilePack(trace.pack));
  std::vector<ChunkFetcher::Want> wants;
  uint64_t offset = kHeaderSize;
  for (const Trace::Read& read : trace.reads) {
    const PackEntry& chunk = read.chunk;
    if (missing.erase(chunk.digest) > 0)
      wants.push_back(
          {chunk.digest, chunk.size, key, offset, chunk.stored_size, Urgency::kPrefetch});
    offset += chunk.stored_size;
  }
  return wants;
}

}  // namespace

Profile FindProfile(const Layer& layer, const std::optional<Environment>& lender) {
  for (const ChunkFetcher* fetcher : layer.source().fetchers()) {
    Profile found[2];
    ParallelFor(lender ? 2 : 1, 2, [&](size_t i) {
      found[i] = i == 0 ? ReadProfile(*fetcher->store(), layer.name())
                        : BorrowProfile(*fetcher->store(), *lender, layer.name());
    });
    found[0].FillFrom(std::move(found[1]));
    if (!found[0].traces.empty()) return std::move(found[0]);
  }
  return {};
}

Profile ReadKeptProfile(const Layer& layer) {
  Profile kept;
  BestEffort([&] { kept = Profile::Decode(ReadFile(layer.profile_path())); });
  return kept;
}

void KeepProfile(const Layer& layer, const Profile& profile) {
  if (profile.traces.empty()) return;
  BestEffort([&] { ReplaceFile(layer.profile_path(), profile.Encode()); });
}

std::vector<Trace> BorrowTraces(const Layer& layer, const Trace::File& file,
                                std::optional<uint64_t> command, const std::set<Digest>& asked) {
  ObjectStore& store = *layer.source().LoadPlacement()->fetcher->store();
  std::vector<Lenders::Entry> entries =
      ReadLenders(store, keys::Lenders(file.path, file.size)).entries;
  const auto has_command = [&](const auto& entry) { return entry.command == command; };
  if (const auto same = std::ranges::find_if(entries, has_command); same != entries.end())
    entries = {Lenders::Entry(*same)};
  std::vector<Digest> lenders;
  for (const Lenders::Entry& entry : entries) {
    if (lenders.size() < kLendersOfFile && !asked.contains(entry.layer) &&
        std::ranges::count(lenders, entry.layer) == 0)
      lenders.push_back(entry.layer);
  }
  std::vector<Profile> profiles(lenders.size());
  ParallelFor(lenders.size(), lenders.size(),
              [&](size_t i) { profiles[i] = ReadProfile(store, LayerRef(lenders[i])); });

  std::vector<Trace> borrowed;
  for (Profile& profile : profiles) {
    for (Trace& trace : profile.traces) {
      if (std::ranges::count(trace.files, file) > 0 || has_command(trace))
        borrowed.push_back(std::move(trace));
    }
  }
  return borrowed;
}

void FetchStartOfTrace(const Layer& layer, const Trace& trace, uint64_t bytes) {
  if (trace.layer != *layer.name().digest()) return;
  std::vector<IndexedChunk> chunks;
  uint64_t planned = 0;
  for (const Trace::Read& read : trace.reads) {
    planned += read.chunk.size;
    if (chunks.size() == Trace::kLeadingDigests && !trace.has_pack()) break;
    if (planned > bytes || read.chunk.digest == Digest() || !(read.index || trace.has_pack()))
      break;
    chunks.push_back(
        {{.size = read.chunk.size, .digest = read.chunk.digest}, read.index.value_or(0)});
  }
  // A node that has both ends is probably warm, and would only look each chunk up twice.
  NodeCache& cache = layer.context().cache;
  if (chunks.empty() ||
      (cache.Contains(chunks.front().digest) && cache.Contains(chunks.back().digest)))
    return;
  FetchChunks(layer, trace, chunks);
}

Playback FitToLayer(Layer& layer, const Trace& trace) {
  layer.Load();
  MappedTrace mapped = MapTrace(trace, layer.files().image());
  layer.AwaitChunksIn(mapped.ranges);
  std::vector<Playback::Step> steps;
  std::unordered_set<uint64_t> seen;
  for (size_t i = 0; i < mapped.ranges.size() && steps.size() < Trace::kMaxReads; ++i) {
    const auto [start, size] = mapped.ranges[i];
    const MappedTrace::Place& place = mapped.places[i];
    for (const IndexedChunk& chunk : layer.index().FindKnown(start, start + size)) {
      if (!seen.insert(chunk.index).second) continue;
      steps.push_back({chunk, place.file, place.offset + chunk.offset - start,
                       place.to_end && chunk.end() >= start + size});
    }
  }
  return {std::move(steps), std::move(mapped.paths)};
}

void FetchChunks(const Layer& layer, const Trace& trace, const std::vector<IndexedChunk>& chunks) {
  std::unordered_set<Digest> missing;
  for (const IndexedChunk& chunk : chunks) {
    if (!layer.context().cache.Contains(chunk.digest)) missing.insert(chunk.digest);
  }
  if (missing.empty()) return;
  const auto placement = layer.source().LoadPlacement();
  if (trace.has_pack()) layer.source().GetFrom(*placement->fetcher, WantsFromPack(trace, missing));
  std::vector<ChunkSource::Need> needs;
  for (const IndexedChunk& chunk : chunks) {
    // A trace could understate a chunk's size, to make us fetch more than we allow it.
    const bool is_plausible = chunk.index < placement->chunks.size() &&
                              placement->chunks[chunk.index].stored_size <= chunk.size;
    if (is_plausible && missing.contains(chunk.digest))
      needs.push_back(chunk.Need(Urgency::kPrefetch));
  }
  layer.source().Get(std::move(needs));
}

}  // namespace dsec
