// The steps that turn a new process into a command. They run inside the sandbox, as its root user.
#pragma once

#include <sys/types.h>

#include <csignal>

#include "base/error.h"
#include "base/fd.h"
#include "launcher/agent/accounts.h"
#include "launcher/agent/process_spec.h"

namespace dsec {

// Like fork(), but the child starts in the v2 cgroup `cgroup` unless that is -1. `flags` are extra
// CLONE_ flags. On failure, returns -1 and sets errno.
pid_t ForkInto(int cgroup, uint64_t flags = 0, int exit_signal = SIGCHLD);

// Looks `user` up in the environment's /etc/passwd and /etc/group.
Account LookUpAccount(const std::string& user);
// Changes to `directory`, and creates it first if it is missing.
void EnterDirectory(const Path& directory);
void BecomeUser(const Account& account);

// Executes the command, searching the PATH in `process`. Unlike execvp(), it never falls back to
// running a file with /bin/sh.
[[noreturn]] void Execute(ProcessSpec process);
}  // namespace dsec
