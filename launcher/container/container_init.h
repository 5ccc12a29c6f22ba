// A container's namespaces and its init, before it has a root.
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
  Fd control;  // To init. It speaks protocol.h.
  Fd process;  // Init's pidfd.
  Fd user_namespace;
  // Ours, but private. Init starts there, and later takes a copy, in which the kernel locks flags
  // such as nodev against it.
  Fd staging_namespace;
  uid_t root_uid = 0;  // On the host.

  // How the root tree must show its owners.
  OwnerMapping owners() const;

  // `attach` must mount a writable, nodev tree on the directory that it is given. It runs on
  // another thread, in a mount namespace that hides /dev.
  void AttachRoot(const std::function<void(const Path&)>& attach, const CgroupView& cgroups);

  // Waits for InitMessage::kReady. Throws what init says instead.
  Message AwaitReady() const;

  // All the steps that make a container with no cgroup of its own, and no listener for a server.
  // Afterwards `control` speaks agent/protocol.h.
  void BuildPlain(const std::function<void(const Path&)>& attach_root,
                  const SystemSettings& settings);
};

// Forks an init (init.h) in new namespaces, and in `cgroup` unless that is -1. Needs root, and no
// other thread may be running. Init makes the slow namespaces itself, so do other work before you
// wait for it. With no `exit_signal`, its status is kept even if SIGCHLD is ignored.
std::pair<ContainerInit, Process> StartContainerInit(int cgroup = -1, int exit_signal = 0);

}  // namespace dsec
