// Reads the EROFS metadata of a layer without mounting it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "layerstore/format/attributes.h"
#include "layerstore/format/erofs_format.h"

namespace dsec {

// No real tree is this deep: a path that the kernel accepts has at most 2,048 parts.
constexpr size_t kMaxDepth = 2048;

// The metadata may be hostile. The reader never reads out of bounds or loops forever, and throws
// kDamaged on anything that our writer would not have written. Safe for concurrent use.
class ErofsReader {
 public:
  using InodeNumber = uint64_t;

  struct Entry {
    std::string_view name;  // Points into the image.
    InodeNumber inode = 0;
    bool is_directory = false;
  };

  // A run of a file's bytes on the data device. Between extents, the file has zeros.
  struct Extent {
    uint64_t file_offset = 0;
    uint64_t device_offset = 0;
    uint64_t size = 0;
  };

  // `image` must outlive the reader.
  explicit ErofsReader(std::string_view image);

  InodeNumber root() const { return root_; }

  Attributes AttributesOf(InodeNumber inode) const;
  uint32_t ModeOf(InodeNumber inode) const { return InodeAt(inode).mode; }
  uint64_t SizeOf(InodeNumber inode) const { return InodeAt(inode).size; }
  uint32_t LinksOf(InodeNumber inode) const { return InodeAt(inode).links; }
  std::string TargetOf(InodeNumber symlink) const;
  // In order. Empty for anything but a regular file.
  std::vector<Extent> ExtentsOf(InodeNumber file) const;

  // Sorted by name, without "." and "..".
  std::vector<Entry> List(InodeNumber directory) const;
  std::optional<InodeNumber> Find(InodeNumber directory, std::string_view name) const;
  // `path` is relative to the root. Follows no link.
  std::optional<InodeNumber> FindPath(std::string_view path) const;
  // The names that lead from the root to a directory.
  std::vector<std::string_view> PathOf(InodeNumber directory) const;

  // Visits everything below the root, each directory before its entries. Paths look like "usr/bin".
  void Walk(const std::function<void(const std::string& path, const Entry& entry)>& visit) const;

 private:
  // Like Find(), but also finds "." and "..".
  std::optional<InodeNumber> FindAny(InodeNumber directory, std::string_view name) const;
  std::string_view Bytes(uint64_t offset, uint64_t size) const;
  erofs::Inode InodeAt(InodeNumber inode) const;
  // One block of a directory or a link.
  std::string_view BlockOf(InodeNumber number, const erofs::Inode& inode, uint64_t block) const;

  std::string_view image_;
  InodeNumber root_ = 0;
};

}  // namespace dsec
