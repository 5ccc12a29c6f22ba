#pragma once

#include <functional>

#include "launcher/http/server.h"
#include "launcher/http/stream.h"

namespace dsec::http {

// Reads one request, and has `handler` answer it. Returns whether the connection may carry another.
// Throws only if the connection is of no more use.
bool ServeRequest(Stream& stream, const ServerOptions& options,
                  const std::function<void(Exchange&)>& handler);

}  // namespace dsec::http
