// Builds the orders that the agent sends to a session's shell.
//
// An order is one line of POSIX shell code. The shell answers with a report, so the agent never has
// to recognise a prompt.
#pragma once

#include "launcher/agent/protocol.h"

namespace dsec::agent {

// Returns the shell's main loop, which reads orders from the socket `descriptor` and reports to it.
std::string ShellMainLoop(int descriptor);

// Returns the order that runs the script in `start`, with `last_status` as $? and the file `input`
// as standard input. The shell then reports four fields, each followed by a NUL: `turn`, the exit
// status, the working directory and the exported variables.
std::string OrderToRun(const Start& start, int last_status, const std::string& input,
                       const std::string& turn);

// Returns the order that restores a shell's state from the last two fields of a report.
std::string OrderToRestore(std::string_view directory, std::string_view variables);

}  // namespace dsec::agent
