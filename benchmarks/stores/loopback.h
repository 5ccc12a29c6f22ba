// TCP on 127.0.0.1.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/fd.h"

namespace dsec {

// Port 0 is any free one. `flags` are those of socket().
Fd ListenOnLoopback(uint16_t port, int flags = 0);
uint16_t PortOf(const Fd& listener);
// Empty if nothing listens there.
Fd ConnectOnLoopback(uint16_t port);
// Returns false if the other side has gone.
bool SendAll(const Fd& socket, std::string_view bytes);

}  // namespace dsec
