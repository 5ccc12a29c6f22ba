#include "layerstore/publish/profile_transfer.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "layerstore/core/little_endian.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/sha256.h"
#include "layerstore/read/content_reader.h"
#include "layerstore/read/profile_store.h"
#include "layerstore/read/trace_mapping.h"

namespace dsec {
namespace {

// Returns the layer's chunks that correspond to each read, matched by path or by digest.
std::vector<std::vector<size_t>> ChunksOfReads(const Trace& trace, const StoredLayer& layer) {
  const std::vector<Chunk>& chunks = layer.chunks();
  const MappedTrace mapped = MapTrace(trace, std::vector(trace.reads.size(), true), layer.image());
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

uint64_t BytesInPack(const PackEntry& chunk) { return chunk.stored_size + sizeof chunk; }

}  // namespace

uint64_t FittedTrace::MostBytes(const Trace& original) {
  uint64_t bytes = 0;
  for (const Trace::Read& read : original.reads) bytes += BytesInPack(read.chunk);
  return bytes + bytes / 4;
}

FittedTrace::FittedTrace(const Trace& trace, const StoredLayer& layer) : layer_(layer) {
  const uint64_t most_bytes = MostBytes(trace);
  std::unordered_set<Digest> seen;
  std::vector<Chunk> chosen;
  for (const std::vector<size_t>& indexes : ChunksOfReads(trace, layer)) {
    for (const size_t i : indexes) {
      const uint64_t more = BytesInPack({.stored_size = layer.locations().chunks[i].stored_size});
      if (bytes_ + more > most_bytes || !seen.insert(layer.chunks()[i].digest).second) continue;
      bytes_ += more;
      chunks_.push_back(i);
      chosen.push_back(layer.chunks()[i]);
    }
  }
  trace_ = TraceOf(chosen, layer.image());
  trace_.command = trace.command;
  trace_.layer = layer.digest();
  Encoder content;
  content(trace.command);
  for (size_t i = 0; i < chunks_.size(); ++i) {
    trace_.reads[i].chunk.stored_size = layer.locations().chunks[chunks_[i]].stored_size;
    content(trace_.reads[i].chunk);
  }
  // This id is derived from the content, so it can recur and a delayed delete may remove the pack.
  // That is acceptable, because losing a profile's pack costs only time.
  trace_.pack = Load<PackId>(&Sha256(content.Take()).bytes().front());
}

uint64_t FittedTrace::WritePack(ObjectStore& store, const Condemned& condemned) {
  if (condemned.Has(trace_.pack)) trace_.pack = PackId::Random();
  if (chunks_.empty() || store.Size(keys::ProfilePack(trace_.pack))) return 0;
  PackBuilder builder(bytes_);
  ContentReader reader;
  for (const size_t i : chunks_) {
    reader.ReadStored(layer_, i, [&builder, &chunk = layer_.chunks()[i]](std::string_view stored) {
      builder.Add(chunk.digest, chunk.size, stored);
    });
  }
  reader.Finish();
  const std::string pack = std::move(builder).Finish();
  store.Put(keys::ProfilePack(trace_.pack), pack);
  return pack.size();
}

Profile FitProfile(ObjectStore& store, const LayerRef& layer, Profile profile,
                   const std::function<bool(const Trace&)>& must_fit) {
  if (std::ranges::none_of(profile.traces, must_fit)) return profile;
  const Condemned condemned(store);
  const StoredLayer stored(Alone(store), layer);
  for (Trace& trace : profile.traces) {
    if (!must_fit(trace)) continue;
    FittedTrace fitted(trace, stored);
    fitted.WritePack(store, condemned);
    trace = fitted.trace();
  }
  std::erase_if(profile.traces, [](const Trace& trace) { return trace.reads.empty(); });
  return profile;
}

void LendProfile(ObjectStore& store, const LayerRef& layer, Profile profile) {
  const auto is_foreign = [&](const Trace& trace) { return trace.layer != *layer.digest(); };
  AddToProfile(store, layer, FitProfile(store, layer, std::move(profile), is_foreign));
}

}  // namespace dsec
