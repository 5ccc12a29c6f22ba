#pragma once

#include "launcher/backends/vm/serial_port.h"
#include "launcher/limits/limits.h"

namespace dsec {

struct PackedLayer {
  Fd tar;  // A file with no name.
  std::vector<std::string> ours;
};

// A frozen guest's writable layer, as it says that it is, in a file in `directory`. `patience` is
// for each part.
PackedLayer FetchWritableLayer(GuestSerialPort& line, const Path& directory, const Limits& limits,
                               Duration patience);

}  // namespace dsec
