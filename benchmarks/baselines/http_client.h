// HTTP requests for the baselines. Starting curl(1) would add some milliseconds to each request.
#pragma once

#include <string>

#include "base/fd.h"

namespace dsec {

// Writes the body to `fd` as it arrives.
void Download(const std::string& url, int fd);

// Posts JSON to a server on a Unix socket.
void PostJson(const Path& socket, const std::string& target, const std::string& body);

}  // namespace dsec
