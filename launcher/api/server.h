// The server behind `dsec serve`, which offers a node's sandboxes through the HTTP API.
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

// In a fleet, this object sees every request first, and decides which node answers it.
class Fleet {
 public:
  virtual ~Fleet() = default;
  // Joins the fleet. Called once the node is answering requests.
  virtual void Join() = 0;
  // Answers the request on this node, or forwards it to another.
  virtual void Handle(Request& request) = 0;
};

struct ServerOptions {
  // Only the root, stores, driver and linger time are used.
  MountOptions node;
  http::ServerOptions http;
  // Defaults to the token that is saved in the root directory.
  std::optional<std::string> token;
  // A private server serves one `dsec run`. It has its own directory, apart from that of the node's
  // main server, and its sandboxes end when it does.
  bool is_private = false;

  AdmissionOptions admission;
  Limits default_limits;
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
  // The URL that other nodes should use, if it differs from the listening address.
  std::optional<std::string> advertised_url;
  // Set only if the node is in a fleet. `directory` is the server's directory.
  std::function<std::unique_ptr<Fleet>(ApiContext&, const Path& directory)> make_fleet;
};

// Takes over the sandboxes in the root directory, and answers requests until `until_stopped`
// returns. It then exits at once, because running destructors would end the sandboxes too. The
// caller must block signals, so that none reaches the server's threads.
[[noreturn]] void Serve(
    const ServerOptions& options,
    const std::function<void(const std::string& url, const std::string& token)>& until_stopped);

}  // namespace dsec
