// Reads the index that leads from an OCI image's chain IDs to layers.
#pragma once

#include <map>
#include <mutex>

#include "base/error.h"
#include "layerstore/backends/object_store.h"
#include "layerstore/format/image_records.h"

namespace dsec {

// Returns the chain ID of a layer on `parent`, as the OCI image specification defines it.
Digest ChainId(const std::optional<Digest>& parent, const Digest& diff_id);

// These return nothing if there is no such record, and throw kDamaged if it is damaged.
std::optional<ChainEntry> ReadChainEntry(ObjectStore& store, const Digest& chain,
                                         ReadOptions options = {});
std::optional<StackRecord> ReadStackRecord(ObjectStore& store, const std::string& key);

// Runs `read`, and returns nothing if the record is damaged. Other errors pass.
template <typename Read>
auto UnlessDamaged(const Read& read) -> decltype(read()) {
  try {
    return read();
  } catch (const Error& error) {
    if (!error.IsLoss()) throw;
    return std::nullopt;
  }
}

std::vector<Digest> DigestsOf(const std::vector<LayerRef>& layers);

// An image in the index.
struct IndexedImage {
  std::vector<Digest> stack;
  std::vector<ChainEntry> entries;  // Bottom first, and never empty.
};

// Finds the images that belong to environments, and remembers them. Safe for concurrent use.
class ImageFinder {
 public:
  explicit ImageFinder(ObjectStore& store) : store_(store) {}

  // Returns the images of `layers` and of every bottom part of them. Images with a missing or
  // damaged entry are left out.
  std::vector<IndexedImage> Find(const std::vector<LayerRef>& layers);

 private:
  std::vector<IndexedImage> Read(const std::vector<Digest>& stack);

  ObjectStore& store_;
  std::mutex mutex_;
  std::map<std::vector<Digest>, std::vector<IndexedImage>> known_;
};

}  // namespace dsec
