#include "layerstore/publish/profile_transfer.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "layerstore/core/little_endian.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/sha256.h"
#include "layerstore/read/content_reader.h"
#include "layerstore/read/pack_requests.h"
#include "layerstore/read/profile_store.h"
#include "layerstore/read/trace_mapping.h"

namespace dsec {
namespace {

// Returns the layer's chunks that correspond to each read, matched by path or by digest.
std::vector<std::vector<size_t>> ChunksOfReads(const Trace& trace, const StoredLayer& layer) {
  const std::vector<Chunk>& chunks = layer.chunks();
  const MappedTrace mapped = MapTrace(trace, layer.image());
  std::vector<std::vector<size_t>> found(trace.reads.size());
  for (size_t i = 0; i < mapped.ranges.size(); ++i) {
    const auto [offset, size] = mapped.ranges[i];
    for (const Chunk& chunk : Overlapping(chunks, offset, offset + size)) {
      found[mapped.places[i].read].push_back(&chunk - chunks.data());
    }
  }
  std::unordered_map<Digest, size_t> reads;
  for (size_t i = 0; i < found.size(); ++i) reads.emplace(trace.reads[i].chunk.digest, i);
  for (size_t i = 0; i < chunks.size(); ++i) {
    if (const auto read = reads.extract(chunks[i].digest)) found[read.mapped()].push_back(i);
  }
  return found;
}

// A pack is made if it replaces at least this many requests, and at least this many times its own.
constexpr size_t kFewestRequestsToPack = 32;
constexpr size_t kLeastGainFromPack = 4;
constexpr uint64_t kBytesInRequest = 2 * kMiB;
// A pack is assembled in memory.
constexpr uint64_t kLargestProfilePack = 512 * kMiB;

}  // namespace

FittedTrace::FittedTrace(const Trace& trace, const StoredLayer& layer) : layer_(layer) {
  std::unordered_set<Digest> seen;
  std::vector<Chunk> chosen;
  for (const std::vector<size_t>& indexes : ChunksOfReads(trace, layer)) {
    for (const size_t i : indexes) {
      if (chosen.size() == Trace::kMaxReads || !seen.insert(layer.chunks()[i].digest).second)
        continue;
      bytes_ += layer.locations().chunks[i].stored_size;
      chunks_.push_back(i);
      chosen.push_back(layer.chunks()[i]);
    }
  }
  trace_ = TraceOf(chosen, layer.image());
  trace_.command = trace.command;
  trace_.layer = layer.digest();
  trace_.requested = trace.requested;
  for (size_t i = 0; i < chunks_.size(); ++i) trace_.reads[i].index = chunks_[i];
  trace_.DropPack();
}

bool FittedTrace::GainsFromPack() const {
  std::vector<ChunkLocation> places;
  places.reserve(chunks_.size());
  for (const size_t i : chunks_) places.push_back(layer_.locations().chunks[i]);
  return bytes_ <= kLargestProfilePack &&
         PlanPackRequests(places).size() >=
             std::max(kFewestRequestsToPack,
                      kLeastGainFromPack * DivideUp(bytes_, kBytesInRequest));
}

Trace FittedTrace::WritePack(ObjectStore& store, const Condemned& condemned) const {
  Trace packed = trace_;
  Encoder content;
  for (size_t i = 0; i < chunks_.size(); ++i) {
    const Chunk& chunk = layer_.chunks()[chunks_[i]];
    packed.reads[i].chunk = {chunk.digest, chunk.size,
                             layer_.locations().chunks[chunks_[i]].stored_size};
    content(packed.reads[i].chunk);
  }
  // This id is derived from the content, so it can recur and a delayed delete may remove the pack.
  // That is acceptable, because losing a profile's pack costs only time.
  packed.pack = Load<PackId>(&Sha256(content.Take()).bytes().front());
  if (condemned.Has(packed.pack)) packed.pack = PackId::Random();
  if (store.Size(keys::ProfilePack(packed.pack))) return packed;

  PackBuilder builder(bytes_);
  ContentReader reader;
  for (const size_t i : chunks_) {
    reader.ReadStored(layer_, i, [&builder, &chunk = layer_.chunks()[i]](std::string_view stored) {
      builder.Add(chunk.digest, chunk.size, stored);
    });
  }
  reader.Finish();
  store.Put(keys::ProfilePack(packed.pack), std::move(builder).Finish());
  return packed;
}

Profile FitProfile(ObjectStore& store, const LayerRef& layer, Profile profile,
                   const std::function<bool(const Trace&)>& must_fit) {
  if (std::ranges::none_of(profile.traces, must_fit)) return profile;
  const StoredLayer stored(Alone(store), layer);
  for (Trace& trace : profile.traces) {
    if (must_fit(trace)) trace = FittedTrace(trace, stored).trace();
  }
  std::erase_if(profile.traces, [](const Trace& trace) { return trace.reads.empty(); });
  return profile;
}

void LendProfile(ObjectStore& store, const LayerRef& layer, Profile profile) {
  const auto is_foreign = [&](const Trace& trace) { return trace.layer != *layer.digest(); };
  AddToProfile(store, layer, FitProfile(store, layer, std::move(profile), is_foreign));
}

}  // namespace dsec
