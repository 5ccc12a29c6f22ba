#include "builder/pack_writer.h"

#include <algorithm>

#include "base/error.h"
#include "layerstore/keys.h"
#include "layerstore/layer_objects.h"

namespace dsec {
namespace {

// Large enough to keep the count of objects low. Small enough that the open pack and those on
// their way out fit in memory, and that the last upload, which nothing overlaps, is short.
constexpr size_t kPackSize = 24 * kMiB;
constexpr size_t kUploadsAtOnce = 2;

}  // namespace

PackWriter::~PackWriter() {
  uploads_.clear();  // Waits for each.
  for (const PackId& pack : created_) BestEffort([&] { store_.Delete(keys::Pack(pack)); });
}

void PackWriter::ReuseLayer(const Digest& layer, const Condemned& condemned) {
  BestEffort([&] {
    const Manifest manifest = ReadManifest(store_, layer);
    const std::vector<Chunk> chunks = ReadChunkList(store_, layer, manifest);
    const Locations locations = ReadLocations(store_, layer);
    CheckLocations(manifest, locations);
    std::vector<uint64_t> usable_sizes;
    usable_sizes.reserve(locations.packs.size());
    for (const PackId& pack : locations.packs) {
      usable_sizes.push_back(condemned.Has(pack) ? 0 : store_.Size(keys::Pack(pack)).value_or(0));
    }
    for (size_t i = 0; i < chunks.size(); ++i) {
      const auto [pack, offset, stored_size] = locations.chunks[i];
      if (offset + stored_size > usable_sizes[pack]) continue;
      reusable_.try_emplace(chunks[i].digest,
                            ChunkLocation{IndexOf(locations.packs[pack]), offset, stored_size});
    }
  });
}

std::optional<ChunkLocation> PackWriter::FindReusable(const Digest& digest) const {
  const auto found = reusable_.find(digest);
  return found == reusable_.end() ? std::nullopt : std::optional(found->second);
}

ChunkLocation PackWriter::Add(const Digest& digest, uint32_t size, std::string_view stored) {
  const auto [entry, is_new] = added_.try_emplace(digest);
  if (!is_new) return entry->second;
  if (!open_pack_) {
    open_pack_.emplace(kPackSize + kPackSize / 8);
    created_.push_back(PackId::Random());
  }
  entry->second = {IndexOf(created_.back()), open_pack_->Add(digest, size, stored),
                   static_cast<uint32_t>(stored.size())};
  if (open_pack_->size() >= kPackSize) StartUpload();
  return entry->second;
}

void PackWriter::Flush() {
  if (open_pack_) StartUpload();
  AwaitUploads(0);
  added_ = {};
}

uint32_t PackWriter::IndexOf(const PackId& pack) {
  const auto [entry, is_new] = pack_indexes_.try_emplace(pack, packs_.size());
  if (is_new) packs_.push_back(pack);
  return entry->second;
}

void PackWriter::StartUpload() {
  AwaitUploads(kUploadsAtOnce - 1);
  std::string pack = std::move(*open_pack_).Finish();
  open_pack_.reset();
  written_bytes_ += pack.size();
  uploads_.push_back(std::async(std::launch::async,
                                [this, id = created_.back(), pack = std::move(pack)]() mutable {
                                  try {
                                    store_.Put(keys::Pack(id), std::string(std::move(pack)));
                                  } catch (const Error& error) {
                                    throw error.Within("store " + store_.Name());
                                  }
                                }));
}

void PackWriter::AwaitUploads(size_t leave) {
  while (uploads_.size() > leave) {
    std::future<void> upload = std::move(uploads_.front());
    uploads_.pop_front();
    upload.get();
  }
}

}  // namespace dsec
