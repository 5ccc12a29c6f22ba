#pragma once

#include <cstdint>
#include <exception>
#include <memory>

#include "builder/tar/byte_stream.h"

struct archive;

namespace dsec {

// A libarchive reader over a ByteStream.
class ArchiveReader {
 public:
  // `configure` turns formats and filters on.
  ArchiveReader(ByteStream input, void (*configure)(archive*));
  ArchiveReader(const ArchiveReader&) = delete;
  ArchiveReader& operator=(const ArchiveReader&) = delete;

  archive* get() const { return archive_.get(); }

  // Returns false at the end. Throws the stream's own error if it had one, and else libarchive's.
  bool Check(int status) const;

  // For when libarchive has met the end. Reads the rest of the input, and returns whether it holds
  // anything but zeros.
  bool HasDataAfterEnd();
  // The input after all that libarchive has been given.
  std::string_view NextPiece();

  // How much of the input has been read.
  uint64_t position() const { return position_; }

 private:
  ByteStream input_;
  uint64_t position_ = 0;
  uint64_t data_end_ = 0;  // After its last byte that is not zero.
  std::exception_ptr input_error_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

}  // namespace dsec
