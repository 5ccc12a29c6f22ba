#pragma once

#include <cstdint>
#include <exception>
#include <memory>

#include "builder/byte_stream.h"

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
  // How much of the input has been read, and how much up to its last byte that is not zero.
  uint64_t position() const { return position_; }
  uint64_t data_end() const { return data_end_; }

 private:
  std::string_view NextPiece();

  ByteStream input_;
  uint64_t position_ = 0;
  uint64_t data_end_ = 0;
  std::exception_ptr input_error_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

}  // namespace dsec
