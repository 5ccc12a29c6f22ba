// The terminal that this process runs on.
#pragma once

#include <sys/ioctl.h>

#include "base/cleanup.h"

namespace dsec {

// Makes standard input pass every key on untouched, until the result is destroyed.
[[nodiscard]] Cleanup EnterRawMode();

// 80 by 24 if we have no terminal.
winsize OwnWindowSize();

}  // namespace dsec
