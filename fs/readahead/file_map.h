// Finds which file of a layer lies at an offset of its device, and which files belong with it.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "layerstore/backends/object_store.h"
#include "layerstore/format/erofs_reader.h"

namespace dsec {

// Making one walks all of the metadata. Safe for concurrent use.
class FileMap {
 public:
  struct File {
    std::string_view name;
    ErofsReader::InodeNumber inode = 0;
    uint32_t directory = 0;
    bool is_program = false;  // Whether anyone may execute it.
    uint64_t size = 0;
  };

  struct Directory {
    std::string_view name;
    uint32_t parent = 0;  // The root is number 0, and its own parent.
    // The files at and below it are files()[begin, end).
    uint32_t begin = 0;
    uint32_t end = 0;
  };

  // `image` must outlive the map.
  explicit FileMap(const ErofsReader& image);

  // The files that have data, in the order of a walk.
  const std::vector<File>& files() const { return files_; }
  const std::vector<Directory>& directories() const { return directories_; }

  // Returns the file and the offset in it, or null if no file has data there.
  std::pair<const File*, uint64_t> At(uint64_t device_offset) const;
  // Returns where `range` of the file lies on the device. Holes are left out.
  std::vector<ErofsReader::Extent> ExtentsIn(const File& file, const ByteRange& range) const;
  // Of the shared libraries and the programs with this name, returns the one nearest to the
  // directory `near`, or null. That is nearly always the one that a search path leads to.
  const File* RunnableNamed(std::string name, uint32_t near) const;

  std::string PathOf(const File& file) const;

 private:
  struct Runnable {
    ErofsReader::InodeNumber inode = 0;
    uint32_t directory = 0;
    std::optional<uint32_t> file;  // Not set for a link.
  };

  // How many directories lie between `from` and the lowest one that also holds `to`.
  size_t StepsUp(uint32_t from, uint32_t to) const;

  const ErofsReader& image_;
  std::vector<File> files_;
  std::vector<Directory> directories_;
  // Each extent with an index into files_, in the order of the device.
  std::vector<std::pair<ErofsReader::Extent, uint32_t>> by_offset_;
  std::unordered_multimap<std::string_view, Runnable> runnables_;
};

}  // namespace dsec
