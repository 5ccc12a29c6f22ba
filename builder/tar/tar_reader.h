// The entries of a tar, compressed or not, in the tar's order.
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

  // Moves to the next entry. Before it returns false, it reads the input to its very end.
  bool Next();

  // These describe that entry. Their errors leave naming it to the caller.
  const std::string& path() const { return path_; }
  uint64_t size() const;
  bool IsDirectory() const;
  std::optional<std::string_view> HardLinkTarget() const;
  std::string_view SymlinkTarget() const;
  Attributes ReadAttributes() const;

  // Gives the entry's bytes in order, each piece with its offset. Between the pieces are holes.
  void ReadData(const std::function<void(uint64_t offset, std::string_view bytes)>& take);

 private:
  ByteStream Watched(ByteStream input);
  void CheckEnd();

  std::optional<uint64_t> header_bytes_;  // Set while headers are read.
  TarEnd end_;
  ArchiveReader reader_;
  archive_entry* entry_ = nullptr;
  std::string path_;
};

}  // namespace dsec
