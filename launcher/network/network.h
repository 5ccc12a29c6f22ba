// Gives sandboxes a network, and controls what they can reach.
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

// Maps each service's name to the rules that it stands for.
using NetworkServices = std::map<std::string, std::vector<std::string>>;

// The kernel objects and files of one sandbox's network. All of them outlive this process.
struct NetworkPlace {
  // A pidfd of a process in the sandbox's network namespace, and its pid.
  int process = -1;
  pid_t pid = 0;
  // An existing v2 cgroup that only the network uses. Killing and removing it undoes everything.
  Path cgroup;
  // A directory that only the network uses. It need not exist yet, and is removed with the sandbox.
  Path directory;
};

// What a sandbox needs in its /etc for names to resolve.
struct NameFiles {
  std::string hosts;  // Lines to add to /etc/hosts.
  std::string resolv_conf;

  bool operator==(const NameFiles&) const = default;
};

// Safe for concurrent use, but calls for the same sandbox must not overlap.
class Networks {
 public:
  // Does no work until a sandbox has a network. A malformed service is a usage error.
  explicit Networks(const NetworkServices& services);
  ~Networks();

  // Throws a usage error if the policy is malformed, or names an unknown service.
  void Check(const NetworkPolicy& policy) const;

  // Sets or changes a sandbox's policy, even if another process set the last one. On return, the
  // policy also applies to open connections. If this throws, the sandbox can reach no more than
  // before.
  NameFiles Apply(const NetworkPlace& place, const NetworkPolicy& policy);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace dsec
