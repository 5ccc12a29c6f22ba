// Creates the server's token, and authenticates requests.
#pragma once

#include <optional>
#include <string>

#include "base/fd.h"
#include "launcher/http/server.h"
#include "launcher/runtime/projects.h"

namespace dsec {

// Returns the token in `file`. If there is none, generates one and saves it there.
std::string LoadOrMakeToken(const Path& file);

// A caller with the server's own token can send this header to act for a project.
constexpr const char* kProjectHeader = "DSec-Project";

struct Caller {
  std::string project;
  bool has_servers_token = false;
};

// Identifies the caller by the request's bearer token, or throws 401. `token` is the server's own.
Caller Authenticate(const http::Exchange& exchange, const std::string& token, Projects& projects);

}  // namespace dsec
