// DSec's agent: the program that runs as pid 1 in every sandbox, on every backend.
//
// It starts jobs, keeps their output and results, and enforces their timeouts, even while no server
// is connected. It never reads the environment's files itself, and it runs outside the sandbox's
// limits, so nothing that a command does can stall it.
#pragma once

#include "launcher/agent/resources.h"

namespace dsec::agent {

// Answers the requests of protocol.h on `connection`. Each connection that `listener` accepts
// replaces the one before. Returns when the sandbox should end.
void Serve(const Resources& resources, Fd connection, Fd listener);

}  // namespace dsec::agent
