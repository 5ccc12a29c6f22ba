#include "layerstore/format/manifest.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "layerstore/format/erofs_format.h"

namespace dsec {

namespace {

constexpr ObjectType kFirstManifestType{Manifest::kType.tag, Manifest::kType.name, 1};

}  // namespace

std::string Manifest::Encode() const {
  if (project.empty()) return Header(kFirstManifestType) + EncodeFields(*this);
  return Header(kType) + EncodeFields(*this) + EncodeFields(project);
}

Manifest Manifest::Decode(std::string_view object) {
  Manifest manifest;
  Decoder decoder(AfterHeader(kType, object), kType.name);
  decoder(manifest);
  if (!object.starts_with(Header(kFirstManifestType))) {
    decoder(manifest.project);
    decoder.Require(!manifest.project.empty());
  }
  decoder.ExpectEnd();
  const auto& pages = manifest.pages;
  const bool valid =
      manifest.metadata_size <= kMaxMetadataSize && manifest.device_size <= erofs::kMaxDeviceSize &&
      manifest.metadata_size <= manifest.device_size &&
      manifest.chunk_count <= manifest.device_size &&
      pages.size() == DivideUp(manifest.chunk_count, kChunksPerPage) &&
      std::ranges::adjacent_find(pages, std::greater_equal(), &Page::start) == pages.end() &&
      (pages.empty() || (pages.front().start >= manifest.metadata_size &&
                         pages.back().start < manifest.device_size)) &&
      std::ranges::is_sorted(manifest.implied_directories);
  if (!valid) Fail(ErrorKind::kDamaged, "the layer manifest contradicts itself");
  return manifest;
}

bool Manifest::IsImplied(uint64_t inode_number) const {
  return std::ranges::binary_search(implied_directories, inode_number);
}

uint64_t Manifest::PageOffset(size_t page) {
  return kHeaderSize + page * kChunksPerPage * kChunkEntrySize;
}

uint32_t Manifest::PageSize(size_t page) const {
  const uint64_t count = std::min<uint64_t>(kChunksPerPage, chunk_count - page * kChunksPerPage);
  return static_cast<uint32_t>(count * kChunkEntrySize);
}

std::vector<Chunk> Manifest::DecodePage(size_t page, std::string_view bytes) const {
  const uint64_t limit = page + 1 < pages.size() ? pages[page + 1].start : device_size;
  return dsec::DecodePage(bytes, pages[page].start, limit);
}

std::pair<size_t, size_t> Manifest::PagesCovering(uint64_t begin, uint64_t end) const {
  const size_t after_first =
      std::ranges::upper_bound(pages, begin, {}, &Page::start) - pages.begin();
  const size_t last = std::ranges::lower_bound(pages, end, {}, &Page::start) - pages.begin();
  return {std::min(std::max<size_t>(after_first, 1) - 1, last), last};
}

}  // namespace dsec
