// The small part of HTTP that the shaped store needs to serve static files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace dsec {

// A response consists of `head`, followed by `length` bytes of `file` from `offset`.
struct FileResponse {
  std::string method;
  std::string path;
  int status = 0;
  std::string head;
  Fd file;
  uint64_t offset = 0;
  uint64_t length = 0;
  bool close = false;
};

// `request` is the request line and the headers, without the empty line that ends them.
FileResponse RespondFrom(const Path& directory, std::string_view request);

}  // namespace dsec
