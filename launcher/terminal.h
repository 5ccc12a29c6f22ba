// The terminal that this process runs on.
#pragma once

#include "base/cleanup.h"

namespace dsec {

// Makes standard input pass every key on untouched, until the result is destroyed.
[[nodiscard]] Cleanup EnterRawMode();

// Gives `terminal` the size of ours, or 80 by 24 if we have none.
void CopyWindowSize(int terminal);

}  // namespace dsec
