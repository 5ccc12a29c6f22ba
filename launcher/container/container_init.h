// Creates a container's namespaces and its init process, and then gives it a root filesystem.
#pragma once

#include <functional>

#include "base/fd.h"
#include "base/process.h"
#include "base/socket.h"
#include "fs/client/environment_mount.h"
#include "launcher/container/system_settings.h"
#include "launcher/limits/cgroup_tree.h"

namespace dsec {

struct ContainerInit {
  Fd control;  // A socket to init, for the messages of protocol.h.
  Fd process;  // Init's pidfd.
  Fd user_namespace;
  // A private copy of our mount namespace, in which init starts. Init later makes its own copy,
  // where the kernel locks mount flags such as nodev so that the container cannot change them.
  Fd staging_namespace;
  uid_t root_uid = 0;  // The host's uid for the container's root user.

  // The id mapping that the root filesystem must be mounted with.
  OwnerMapping owners() const;

  // Calls `attach`, which must mount a writable, nodev tree on the directory that it is given.
  // `attach` runs on another thread, in a mount namespace where the host's /dev is hidden.
  void AttachRoot(const std::function<void(const Path&)>& attach, const CgroupView& cgroups);

  // Waits for InitMessage::kReady. If init reports a failure instead, throws it.
  Message AwaitReady() const;

  // Does all the remaining steps for a plain container, which has no cgroup of its own and no
  // socket for a server to connect to. Afterwards `control` carries the messages of
  // agent/protocol.h.
  void BuildPlain(const std::function<void(const Path&)>& attach_root,
                  const SystemSettings& settings);
};

// Forks an init (see agent_init.h) in new namespaces, and in `cgroup` unless that is -1. The caller
// must be root and must have no other threads. Init creates the slow namespaces itself, so do other
// work before you wait for it. If `exit_signal` is 0, init's exit status is kept even when SIGCHLD
// is ignored.
std::pair<ContainerInit, Process> StartContainerInit(int cgroup = -1, int exit_signal = 0);

}  // namespace dsec
