// Runs slirp4netns, which turns a sandbox's packets into calls on ordinary sockets of the node.
//
// We do not use pasta, because Debian 12's version repeats bytes after a client has shut down its
// sending side.
#pragma once

#include <optional>

#include "launcher/network/address_rules.h"
#include "launcher/network/network.h"

namespace dsec::network {

// This range is reserved for use within one host, so it hides no address that a rule could name.
constexpr const char* kSandboxSubnet = "192.0.0.0/24";
// In the sandbox, these stand for the node's 127.0.0.1 and its first IPv4 resolver. The filter
// still applies to them.
constexpr const char* kGateway = "192.0.0.2";
constexpr const char* kResolverAlias = "192.0.0.3";

constexpr int kSlirpPatienceMilliseconds = 60000;

// Returns whether `fd` became readable in time. A pidfd becomes readable when its process ends.
bool AwaitReadable(int fd, int milliseconds);

// A running slirp4netns. It is not our child, and it outlives this object.
class Slirp {
 public:
  // If slirp4netns is not installed, throws an error that says how to install it.
  static Path FindProgram();

  // Returns once the sandbox has its interface and routes.
  static void Start(const Path& program, const NetworkPlace& place, bool with_ipv6);

  static std::optional<Slirp> FindIn(const Path& cgroup);

  // Resets both ends of each TCP connection that `reach` does not allow.
  void CutConnections(const AddressRules& reach) const;

  // Kills slirp4netns, which also removes the sandbox's interface.
  void Stop() const;

 private:
  Slirp(pid_t pid, Fd process) : pid_(pid), process_(std::move(process)) {}

  pid_t pid_;
  Fd process_;
};

}  // namespace dsec::network
