// Controls the terminal that this process runs on.
#pragma once

#include <sys/ioctl.h>

#include "base/cleanup.h"

namespace dsec {

// Puts standard input in raw mode, which passes every key through, until the result is destroyed.
[[nodiscard]] Cleanup EnterRawMode();

// Returns 80 columns by 24 rows if we have no terminal.
winsize OwnWindowSize();

}  // namespace dsec
