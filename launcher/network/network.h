// What sandboxes can reach.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/fd.h"

namespace dsec {

struct NetworkPolicy {
  bool is_public = false;
  // Each is [tcp:|udp:]HOST[:PORT], [tcp:|udp:]CIDR[:PORT], or the name of a service.
  std::vector<std::string> allow;

  bool IsNone() const { return !is_public && allow.empty(); }
};

// By name, the rules that a service stands for.
using NetworkServices = std::map<std::string, std::vector<std::string>>;

// Where a sandbox's network lives. All of it outlasts this process.
struct NetworkPlace {
  // A pidfd of a process in the sandbox's network namespace, and its pid.
  int process = -1;
  pid_t pid = 0;
  // A v2 cgroup for the network alone, which exists. Killing and removing it undoes everything.
  Path cgroup;
  // A directory for the network alone, which need not exist. It is removed with the sandbox.
  Path directory;
};

// What a sandbox needs in its /etc for names to resolve.
struct NameFiles {
  std::string hosts;  // More lines for it.
  std::string resolv_conf;

  bool operator==(const NameFiles&) const = default;
};

// Safe for concurrent use, with one call at a time for each sandbox.
class Networks {
 public:
  // Does no work until a sandbox has a network. A malformed service is a usage error.
  explicit Networks(const NetworkServices& services);
  ~Networks();

  // Throws a usage error if the policy is malformed, or names an unknown service.
  void Check(const NetworkPolicy& policy) const;

  // Sets or changes a sandbox's policy, whichever process set the last one. It holds on return,
  // for open connections too. If this throws, the sandbox can reach no more than before.
  NameFiles Apply(const NetworkPlace& place, const NetworkPolicy& policy);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace dsec
