#pragma once

#include <optional>
#include <string>

#include "base/fd.h"

namespace dsec {

// The one in `file`, which is made if it is missing.
std::string LoadOrMakeToken(const Path& file);

// Throws 401 unless `authorization`, a request's header, has `token`.
void RequireToken(const std::optional<std::string>& authorization, const std::string& token);

}  // namespace dsec
