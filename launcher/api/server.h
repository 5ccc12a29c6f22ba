// A node's sandboxes behind its API: `dsec serve`.
#pragma once

#include <functional>
#include <memory>

#include "fs/client/environment_mount.h"
#include "launcher/backends/vm/options.h"
#include "launcher/http/server.h"
#include "launcher/limits/limits.h"
#include "launcher/network/network.h"
#include "launcher/runtime/admission.h"

namespace dsec {

class Request;
struct ApiContext;

// What stands between a node's requests and its routes, when it is one of many.
class Fleet {
 public:
  virtual ~Fleet() = default;
  // Called once the node answers requests.
  virtual void Join() = 0;
  // Answers it here or elsewhere.
  virtual void Handle(Request& request) = 0;
};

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

  Path projects_file;  // May be empty.
  std::string name;
  std::string tier;
  // Its URL for other nodes, if that is not where it listens.
  std::optional<std::string> advertised_url;
  // Set if it is in a fleet. `directory` is the server's.
  std::function<std::unique_ptr<Fleet>(ApiContext&, const Path& directory)> make_fleet;
};

// Takes over the root's sandboxes, and answers requests until `until_stopped` returns. Then it ends
// the process at once, since unwinding would end the sandboxes too. No signal may reach its
// threads.
[[noreturn]] void Serve(
    const ServerOptions& options,
    const std::function<void(const std::string& url, const std::string& token)>& until_stopped);

}  // namespace dsec
