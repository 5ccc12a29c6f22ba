// The little of HTTP that a store of static files needs.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace dsec {

// `head`, then `length` bytes of `file` from `offset`.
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

// `request` is a request's lines, without the empty one that ends them.
FileResponse RespondFrom(const Path& directory, std::string_view request);

}  // namespace dsec
