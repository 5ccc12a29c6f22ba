// slirp4netns, which turns a sandbox's packets into calls on ordinary sockets of the node.
// Not pasta: Debian 12's repeats bytes once a client has shut down its sending side.
#pragma once

#include <optional>

#include "launcher/network/address_rules.h"
#include "launcher/network/network.h"

namespace dsec::network {

// Set aside for use within one host, so it hides nothing that a rule could name.
constexpr const char* kSandboxSubnet = "192.0.0.0/24";
// These stand for the node's 127.0.0.1 and its first IPv4 resolver, as far as the filter allows.
constexpr const char* kGateway = "192.0.0.2";
constexpr const char* kResolverAlias = "192.0.0.3";

constexpr int kSlirpPatienceMilliseconds = 60000;

// Whether `fd` became readable in time. A pidfd does when its process ends.
bool AwaitReadable(int fd, int milliseconds);

// One that runs. It is no child of ours, and outlives this object.
class Slirp {
 public:
  // Throws, with the remedy, if it is not installed.
  static Path FindProgram();

  // Returns once the sandbox has its interface and routes.
  static void Start(const Path& program, const NetworkPlace& place, bool with_ipv6);

  static std::optional<Slirp> FindIn(const Path& cgroup);

  // Resets both ends of each TCP connection that `reach` does not allow.
  void CutConnections(const AddressRules& reach) const;

  // The sandbox's interface goes with it.
  void Stop() const;

 private:
  Slirp(pid_t pid, Fd process) : pid_(pid), process_(std::move(process)) {}

  pid_t pid_;
  Fd process_;
};

}  // namespace dsec::network
