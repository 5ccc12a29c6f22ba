// Copies a VM's writable layer to the node as a tar. The guest makes the tar, because the node
// never mounts a disk that a guest wrote.
#pragma once

#include "launcher/backends/vm/serial_port.h"
#include "launcher/limits/limits.h"

namespace dsec {

struct PackedLayer {
  Fd tar;  // An unlinked file.
  std::vector<std::string> backend_paths;
};

// Asks a frozen guest for its writable layer, and stores the tar in a file in `directory`. The
// content is whatever the guest claims. `timeout` applies to each part of the transfer.
PackedLayer FetchWritableLayer(GuestSerialPort& serial_port, const Path& directory,
                               const Limits& limits, Duration timeout);

}  // namespace dsec
