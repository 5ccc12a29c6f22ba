// pasta, which turns a sandbox's packets into calls on ordinary sockets of the node.
#pragma once

#include <optional>
#include <string>

#include "launcher/network/network.h"
#include "launcher/network/reach.h"

namespace dsec::network {

// Where a sandbox finds the node's 127.0.0.1, and a resolver on its loopback, if the filter lets
// it.
constexpr const char* kGateway = "192.0.0.1";

// A pasta that runs. It is no child of ours, and outlives this object.
class Pasta {
 public:
  // Throws, with the remedy, if it is not installed.
  static Path FindProgram();

  // Returns once the sandbox has its interface and routes. It gets IPv6 if `ipv6_interface`
  // names one of the node's.
  static void Start(const Path& program, const NetworkPlace& place,
                    const std::string& ipv6_interface);

  static std::optional<Pasta> FindIn(const Path& cgroup);

  // Resets both ends of each TCP connection that `reach` does not allow.
  void CutConnections(const Reach& reach) const;

  // The sandbox's interface goes with it.
  void Stop() const;

 private:
  Pasta(pid_t pid, Fd process) : pid_(pid), process_(std::move(process)) {}

  pid_t pid_;
  Fd process_;
};

}  // namespace dsec::network
