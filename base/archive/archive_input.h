// Reads the entries of an archive from a stream of bytes:
//
//   ArchiveInput tar(stream, ArchiveInput::PlainTar, on_problem);
//   while (archive_entry* entry = tar.NextEntry()) {
//     while (const auto block = tar.NextBlock()) Write(block->offset, block->bytes);
//   }
#pragma once

#include <optional>

#include "base/archive/archive.h"

namespace dsec {

// Bytes that are read once, from start to end. Each call returns the next piece, which stays valid
// until the following call. At the end, every call returns an empty piece.
using ByteStream = std::function<std::string_view()>;

// An exception from the stream is rethrown by whichever function was reading.
class ArchiveInput : public Archive {
 public:
  struct Block {
    uint64_t offset = 0;     // In the entry's file. Gaps between blocks are holes.
    std::string_view bytes;  // Valid until the next read.
  };

  // A value for `configure` that accepts any uncompressed tar.
  static void PlainTar(archive* handle);

  // `configure` enables libarchive's formats and filters on the handle.
  ArchiveInput(ByteStream input, void (*configure)(archive*), ProblemHandler on_problem);

  // Returns null at the end of the archive. The entry is valid until the next call.
  archive_entry* NextEntry();
  // Returns nothing at the end of the current entry's data.
  std::optional<Block> NextBlock();

  // Reads the next piece of the input directly, so that libarchive does not see it.
  std::string_view NextPiece();
  // Call this at the end of the archive. Returns whether anything but zeros follows in the input.
  bool HasDataAfterEnd();
  // How many bytes of the input have been read.
  uint64_t position() const { return position_; }

 private:
  ByteStream input_;
  uint64_t position_ = 0;
  uint64_t data_end_ = 0;  // The position after the last byte that is not zero.
};

}  // namespace dsec
