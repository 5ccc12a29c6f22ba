// Reads the entries of a tar in order, for building a layer. The tar may be compressed.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "builder/tar/archive_reader.h"
#include "builder/tar/tar_end.h"
#include "layerstore/format/attributes.h"

struct archive_entry;

namespace dsec {

class TarReader {
 public:
  explicit TarReader(ByteStream input);

  // Moves to the next entry. At the end of the tar it reads and checks the rest of the input, and
  // returns false.
  bool Next();

  // These describe the current entry. Their errors do not name the entry, so the caller should.
  const std::string& path() const { return path_; }
  uint64_t size() const;
  bool IsDirectory() const;
  std::optional<std::string_view> HardLinkTarget() const;
  std::string_view SymlinkTarget() const;
  Attributes ReadAttributes() const;

  // Passes the entry's data to `take` in order, each piece with its offset in the file. Gaps
  // between the pieces are holes.
  void ReadData(const std::function<void(uint64_t offset, std::string_view bytes)>& take);

 private:
  ByteStream TrackInput(ByteStream input);
  void CheckEnd();

  // Counts input while libarchive is reading an entry's headers.
  std::optional<uint64_t> header_bytes_;
  TarEnd end_;
  ArchiveReader reader_;
  archive_entry* entry_ = nullptr;
  std::string path_;
};

}  // namespace dsec
