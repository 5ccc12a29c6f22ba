// A container of the server's, which holds either a sandbox or the QEMU process of a VM.
#pragma once

#include <memory>
#include <optional>

#include <atomic>
#include "base/cleanup.h"
#include "launcher/backends/backend.h"
#include "launcher/container/spawner.h"
#include "launcher/limits/cgroup.h"

namespace dsec {

// Owns a container's agent, cgroup and network, and a directory through which a later server finds
// them. The caller supplies the root filesystem. Destroying the object ends and removes them all.
class Container {
 public:
  // Does all the setup that is possible before the root filesystem is known. `limits` are a guess:
  // Start() is faster if it is given the same ones.
  Container(Path directory, const CgroupPaths& cgroup, Spawner& spawner, const Limits& limits);
  // Takes over the container that an earlier server recorded in `directory`.
  Container(Path directory, agent::ClientPoller& poller);
  ~Container();

  std::string name() const { return directory_.filename(); }
  OwnerMapping owners() const { return init_.owners(); }
  // Whether the container's init process has exited.
  bool ended() const;

  // Attaches the root filesystem and starts the agent. ContainerInit::AttachRoot() describes
  // `attach_root`.
  void Start(const std::function<void(const Path&)>& attach_root, const SystemSettings& settings,
             const Limits& limits, CpuClass cpu_class, agent::ClientPoller& poller);

  const std::shared_ptr<agent::Client>& agent() const { return agent_; }
  const Cgroup& cgroup() const { return *cgroup_; }

  uint64_t pid_namespace() const { return pid_namespace_; }
  // Opens the container's root directory, whose contents must not be trusted.
  Fd OpenRoot() const;
  // Reads the network files, such as hosts, that are still mounted in the container's /etc.
  NetworkFiles ReadNetworkFiles() const;

  void SetLimits(const Limits& limits, CpuClass cpu_class) {
    cgroup_->SetLimits(limits, cpu_class);
  }
  NameFiles SetNetwork(Networks& networks, const NetworkPolicy& policy);
  // Tells an adopted container which policy the earlier server applied, for CheckNetwork().
  void ExpectNetwork(const NetworkPolicy& policy) { needs_network_ = !policy.IsNone(); }
  // Throws if the container should have a network and it has died. Safe for concurrent use.
  void CheckNetwork() const;
  // Returns once no process runs in the container.
  void Kill();

 private:
  const Path directory_;
  Cleanup remove_directory_;
  std::optional<Cgroup> cgroup_;
  pid_t pid_ = 0;
  uint64_t pid_namespace_ = 0;
  std::atomic<bool> needs_network_ = false;
  ContainerInit init_;
  Fd listener_;
  std::shared_ptr<agent::Client> agent_;
};

// Rewrites a sandbox's /etc/resolv.conf, and the lines of its /etc/hosts that come from the network
// policy. A sandbox that has made these files unwritable is left as it is.
void PlaceNameFiles(const std::shared_ptr<agent::Client>& client, const SystemSettings& settings,
                    const NameFiles& names, const std::function<void()>& while_waiting = nullptr);

}  // namespace dsec
