// The server's Prometheus metrics, which docs/server.md lists.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "launcher/runtime/admission.h"

namespace dsec {

// Safe for concurrent use.
class ServerMetrics {
 public:
  ServerMetrics();
  ~ServerMetrics();

  void CountResponse(int status);
  void CountCreation(const std::string& backend, double seconds);
  void CountFailedSandbox(const std::string& backend);
  void CountCommand(const std::string& backend, const std::string& outcome, double seconds);

  // The number of sandboxes for each backend and state.
  using SandboxCounts = std::map<std::pair<std::string, std::string>, size_t>;
  std::string Render(const SandboxCounts& census, const Admission& admission) const;

 private:
  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace dsec
