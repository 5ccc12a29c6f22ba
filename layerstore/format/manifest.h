// A layer's manifest: the small object that identifies the layer's metadata and chunk list.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "layerstore/core/codec.h"
#include "layerstore/format/chunk_list.h"

namespace dsec {

// 16 million entries, the builder's limit, need about half of this.
constexpr uint64_t kMaxMetadataSize = uint64_t{4} << 30;

// The layer's digest is the SHA-256 of Encode().
struct Manifest {
  static constexpr ObjectType kType{"la", "layer manifest", 2};

  struct Page {
    uint64_t start = 0;  // The device offset of its first chunk.
    Digest digest;
    static void Fields(auto& self, auto& visit) { visit(self.start, self.digest); }
  };

  uint64_t recipe = 0;  // The builder's recipe version. Readers do not depend on it.
  Digest metadata;
  uint64_t metadata_size = 0;
  uint64_t device_size = 0;
  uint64_t entry_count = 0;     // Inodes.
  uint64_t unpacked_bytes = 0;  // The total uncompressed size of the chunks.
  uint64_t chunk_count = 0;
  std::vector<Page> pages;
  // If true, the layer hides all the layers below it.
  bool opaque_root = false;
  // The sorted inode numbers of the directories that had no entry of their own in the source.
  std::vector<uint64_t> implied_directories;
  // The layers that a snapshot must be mounted on, bottom first. Empty for other kinds of layer.
  std::vector<Digest> made_on;
  // The project that committed the layer, or empty for the operator. Only format version 2 has it.
  std::string project;

  std::string Encode() const;
  static Manifest Decode(std::string_view object);

  bool IsImplied(uint64_t inode_number) const;

  // Where a page lies in the stored chunk list.
  static uint64_t PageOffset(size_t page);
  uint32_t PageSize(size_t page) const;
  // `bytes` must already have been checked against the page's digest.
  std::vector<Chunk> DecodePage(size_t page, std::string_view bytes) const;
  // Returns the half-open range of pages that may have chunks in [begin, end).
  std::pair<size_t, size_t> PagesCovering(uint64_t begin, uint64_t end) const;

  static void Fields(auto& self, auto& visit) {
    visit(self.recipe, self.metadata, self.metadata_size, self.device_size, self.entry_count,
          self.unpacked_bytes, self.chunk_count, self.pages, self.opaque_root,
          self.implied_directories, self.made_on);
  }
};

}  // namespace dsec
