#pragma once

#include <optional>
#include <string>

#include "base/fd.h"
#include "launcher/http/server.h"
#include "launcher/runtime/projects.h"

namespace dsec {

// The one in `file`, which is made if it is missing.
std::string LoadOrMakeToken(const Path& file);

// With the server's own token, this header names a project to act for.
constexpr const char* kProjectHeader = "DSec-Project";

struct Caller {
  std::string project;
  bool has_servers_token = false;
};

// `token` is the server's own. Throws 401.
Caller Authenticate(const http::Exchange& exchange, const std::string& token, Projects& projects);

}  // namespace dsec
