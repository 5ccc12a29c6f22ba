// A node's sandboxes behind its API: `dsec serve`.
#pragma once

#include <functional>

#include "fs/environment_mount.h"
#include "launcher/http/server.h"
#include "launcher/limits/limits.h"
#include "launcher/network/network.h"
#include "launcher/server/admission.h"
#include "launcher/vm/options.h"

namespace dsec {

struct ServerOptions {
  // Only its root, stores, driver and linger count.
  MountOptions node;
  http::ServerOptions http;
  // By default, the one in the root.
  std::optional<std::string> token;
  // For one `dsec run`: it keeps apart from the root's server, and its sandboxes end with it.
  bool is_private = false;

  AdmissionOptions admission;
  Limits usual_limits;
  size_t pool_size = 0;
  uint64_t log_bytes = 0;
  Duration log_age{};
  NetworkServices services;
  std::optional<std::string> cgroup_parent;
  Path guest_directory;  // Where the kernels of VMs are kept.
  VmOptions vms;
};

// Takes over the root's sandboxes, and answers requests until `until_stopped` returns. Then it ends
// the process at once, since unwinding would end the sandboxes too. No signal may reach its
// threads.
[[noreturn]] void Serve(
    const ServerOptions& options,
    const std::function<void(const std::string& url, const std::string& token)>& until_stopped);

}  // namespace dsec
