#pragma once

#include <deque>
#include <future>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "layerstore/garbage.h"
#include "layerstore/locations.h"
#include "layerstore/object_store.h"

namespace dsec {

// Finds a place in the store for each chunk of one layer: where it already lies, or in a new pack.
// Destroying it deletes the new packs, unless Keep() was called.
class PackWriter {
 public:
  explicit PackWriter(ObjectStore& store) : store_(store) {}
  ~PackWriter();

  // Offers the chunks of a layer in the store for reuse. One that is gone or damaged offers none.
  // Call it before any Add().
  void ReuseLayer(const Digest& layer, const Condemned& condemned);
  // Safe beside Add() on another thread.
  std::optional<ChunkLocation> FindReusable(const Digest& digest) const;

  // Puts a chunk in a new pack, unless it has been added before.
  ChunkLocation Add(const Digest& digest, uint32_t size, std::string_view stored);
  // Returns when all that was added is durable.
  void Flush();
  void Keep() { created_.clear(); }

  // What a location's `pack` indexes.
  const std::vector<PackId>& packs() const { return packs_; }
  // The index of a pack that is already in the store.
  uint32_t IndexOf(const PackId& pack);
  uint64_t written_bytes() const { return written_bytes_; }

 private:
  void StartUpload();
  void AwaitUploads(size_t leave);

  ObjectStore& store_;
  std::vector<PackId> packs_;
  std::map<PackId, uint32_t> pack_indexes_;
  std::vector<PackId> created_;
  std::unordered_map<Digest, ChunkLocation> reusable_;
  std::unordered_map<Digest, ChunkLocation> added_;
  std::optional<PackBuilder> open_pack_;  // Its id is the last of created_.
  std::deque<std::future<void>> uploads_;
  uint64_t written_bytes_ = 0;
};

}  // namespace dsec
