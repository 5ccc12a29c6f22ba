#pragma once

#include <string>

#include "builder/tar/byte_stream.h"

namespace dsec {

// Judges what follows a tar's last entry. Stray bytes there are harmless, but more entries are not:
// they may be a second archive, or follow a header that was wiped to zeros.
class TarEnd {
 public:
  // Call these around the reading of each piece of the tar.
  void BeforePiece();
  void OnPiece(std::string_view piece) { piece_ = piece; }

  struct Positions {
    uint64_t after_entry = 0;
    uint64_t parsed = 0;  // After any long name or PAX header, and then up to two blocks of zeros.
    uint64_t read = 0;
  };
  // Reads `rest` to its end. Throws kDamaged if entries may follow, and otherwise returns whether
  // there are stray bytes.
  bool Check(const Positions& positions, const ByteStream& rest) const;

 private:
  std::string before_;  // The last bytes before `piece_`.
  std::string_view piece_;
};

}  // namespace dsec
