#pragma once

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

 private:
  ByteStream input_;
  std::exception_ptr input_error_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

}  // namespace dsec
