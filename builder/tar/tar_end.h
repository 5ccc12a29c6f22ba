// Checks the bytes that follow the last entry of a tar.
#pragma once

#include <string>

#include "builder/tar/byte_stream.h"

namespace dsec {

// Stray bytes after the end are harmless, but further entries are an error. They mean that a second
// archive follows, or that a header was overwritten with zeros, and files would be silently lost.
class TarEnd {
 public:
  // Call BeforePiece() before reading each piece of the tar, and OnPiece() with the result.
  void BeforePiece();
  void OnPiece(std::string_view piece) { piece_ = piece; }

  // Offsets in the uncompressed tar.
  struct Positions {
    uint64_t after_entry = 0;
    // Where libarchive stopped: after any long name or PAX header, and up to two blocks of zeros.
    uint64_t parsed = 0;
    uint64_t read = 0;
  };
  // Reads `rest` to its end. Throws kDamaged if more entries may follow. Otherwise returns whether
  // there are stray bytes.
  bool Check(const Positions& positions, const ByteStream& rest) const;

 private:
  std::string before_;  // The last bytes before `piece_`.
  std::string_view piece_;
};

}  // namespace dsec
