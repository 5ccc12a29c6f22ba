#pragma once

#include <memory>
#include <optional>

#include <atomic>
#include "base/cleanup.h"
#include "launcher/backends/backend.h"
#include "launcher/container/spawner.h"
#include "launcher/limits/cgroup.h"

namespace dsec {

// One of the server's containers, apart from its files: its agent, cgroup and network, and a
// directory by which a later server finds them. Destroying it ends and removes them all.
class Container {
 public:
  // Does all that can be done before the root is known. `limits` are a guess, which saves time.
  Container(Path directory, const CgroupPaths& cgroup, Spawner& spawner, const Limits& limits);
  // Takes over what an earlier server left in `directory`.
  Container(Path directory, agent::ClientPoller& poller);
  ~Container();

  std::string name() const { return directory_.filename(); }
  OwnerMapping owners() const { return bare_.owners(); }
  // Whether its init has ended.
  bool ended() const;

  // Makes the container whole. `attach_root` is as for ContainerInit::AttachRoot().
  void Start(const std::function<void(const Path&)>& attach_root, const SystemSettings& settings,
             const Limits& limits, CpuClass cpu_class, agent::ClientPoller& poller);

  const std::shared_ptr<agent::Client>& agent() const { return link_; }
  const Cgroup& cgroup() const { return *cgroup_; }

  uint64_t pid_namespace() const { return pid_namespace_; }
  // Nothing in it can be trusted.
  Fd OpenRoot() const;
  // Those that are still mounted in its /etc.
  NetworkFiles ReadNetworkFiles() const;

  void SetLimits(const Limits& limits, CpuClass cpu_class) {
    cgroup_->SetLimits(limits, cpu_class);
  }
  NameFiles SetNetwork(Networks& networks, const NetworkPolicy& policy);
  // For one that an earlier server gave that policy.
  void ExpectNetwork(const NetworkPolicy& policy) { needs_network_ = !policy.IsNone(); }
  // Throws if it should have a network, and that has died. Safe for concurrent use.
  void CheckNetwork() const;
  // Returns when nothing in it runs.
  void Kill();

 private:
  const Path directory_;
  Cleanup remove_directory_;
  std::optional<Cgroup> cgroup_;
  pid_t pid_ = 0;
  uint64_t pid_namespace_ = 0;
  std::atomic<bool> needs_network_ = false;
  ContainerInit bare_;
  Fd listener_;
  std::shared_ptr<agent::Client> link_;
};

// Rewrites a sandbox's /etc/resolv.conf, and our lines of its /etc/hosts, unless it has wrecked its
// /etc.
void PlaceNameFiles(const std::shared_ptr<agent::Client>& link, const SystemSettings& settings,
                    const NameFiles& names, const std::function<void()>& while_waiting = nullptr);

}  // namespace dsec
