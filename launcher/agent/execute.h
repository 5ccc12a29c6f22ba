// The steps from a new process to a command, for use inside a sandbox as its root.
#pragma once

#include <sys/types.h>

#include <csignal>

#include "base/error.h"
#include "base/fd.h"
#include "launcher/agent/accounts.h"
#include "launcher/agent/process_spec.h"

namespace dsec {

// Like fork(), with the child born in a v2 cgroup unless that is -1, and with more CLONE_ flags.
// Returns -1 and sets errno if it fails.
pid_t ForkInto(int cgroup, uint64_t flags = 0, int exit_signal = SIGCHLD);

// In the image's own files.
Account LookUpAccount(const std::string& user);
// Makes it if it is missing.
void EnterDirectory(const Path& directory);
void BecomeUser(const Account& account);

// Searches the command's own PATH. Unlike execvp(), it never hands a file to /bin/sh.
[[noreturn]] void Execute(ProcessSpec process);
}  // namespace dsec
