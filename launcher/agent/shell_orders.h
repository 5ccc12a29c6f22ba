// What a session's shell is told, in plain POSIX and with no prompt to recognise. Each order is one
// line.
#pragma once

#include "launcher/agent/protocol.h"

namespace dsec::agent {

// The shell's own script. It takes orders from the socket at `descriptor`, and reports there.
std::string LoopOfOrders(int descriptor);

// Runs the script of `start`, with `last_status` as $? and the file `input` as its input. The
// report is `turn`, the status, the directory and the exported variables, each followed by a NUL.
std::string OrderToRun(const Start& start, int last_status, const std::string& input,
                       const std::string& turn);

// From the last two fields of a report.
std::string OrderToRestore(std::string_view directory, std::string_view variables);

}  // namespace dsec::agent
