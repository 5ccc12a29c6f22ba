// `dsec serve`, driven through its API as a trainer would drive it.
#pragma once

#include <string>

#include "benchmarks/harness/node.h"
#include "launcher/http/client.h"

namespace dsec {

// The limits that the benchmark gives a sandbox, and its peers where they have any.
constexpr uint64_t kSandboxMemory = 512 * kMiB;
constexpr uint64_t kSandboxPids = 512;
constexpr uint64_t kSandboxDisk = 10 * kGiB;

// A request for a sandbox with those limits and one processor.
Json SandboxOptions(const std::string& environment);

// All calls but Disconnect() are safe for concurrent use, and throw unless they succeed.
class Server {
 public:
  // Returns once it listens, on loopback. `node` must outlive it.
  Server(const Session& session, const Node& node, const Words& flags = {},
         const std::string& token = RandomHex(16));
  // Removes the sandboxes first, since they would outlive it.
  ~Server();

  const std::string& url() const { return client_->url(); }

  // Returns null for an answer with no body.
  Json Request(const std::string& method, const std::string& target, const Json& body) const;
  Json Request(const std::string& method, const std::string& target) const;

  // Returns the sandbox's id.
  std::string Create(const Json& options) const;
  // The job must exit with 0, and print what is expected of it.
  void Run(const std::string& id, const Job& job) const;
  void Call(const Json& options, const Job& job) const;
  void Remove(const std::string& id) const;
  void RemoveAll() const;

  // Whatever it is.
  int StatusOf(const std::string& target) const;
  void Signal(int signal) const { process_.Signal(signal); }

  // Closes the connections that are kept for later requests.
  void Disconnect() { client_.emplace(std::string(url())); }

 private:
  // It goes on after an interrupt, so that sandboxes can still be removed.
  Json Send(const std::string& method, const std::string& target, std::string_view body) const;

  const Path errors_;
  Process process_;
  std::string authorization_;
  std::optional<http::Client> client_;
};

}  // namespace dsec
