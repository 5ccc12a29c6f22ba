// Serves one HTTP request on a connection.
#pragma once

#include <functional>

#include "launcher/http/server.h"
#include "launcher/http/stream.h"

namespace dsec::http {

// Reads one request, and has `handler` answer it. Returns whether the connection can carry another
// request. Throws only if the connection has become unusable.
bool ServeRequest(Stream& stream, const ServerOptions& options,
                  const std::function<void(Exchange&)>& handler);

}  // namespace dsec::http
