#pragma once

#include <memory>
#include <optional>

#include "base/cleanup.h"
#include "launcher/backend.h"
#include "launcher/container/spawner.h"
#include "launcher/limits/cgroup.h"

namespace dsec {

// One of the server's containers, apart from its files: its agent, cgroup and network, and a
// directory by which a later server finds them. Destroying it ends and removes them all.
class Cell {
 public:
  // Does all that can be done before the root is known. `limits` are a guess, which saves time.
  Cell(Path directory, const CgroupPaths& cgroup, Spawner& spawner, const Limits& limits);
  // Takes over what an earlier server left in `directory`.
  Cell(Path directory, agent::Switchboard& switchboard);
  ~Cell();

  std::string name() const { return directory_.filename(); }
  OwnerMapping owners() const { return bare_.owners(); }
  // Whether its init has ended.
  bool ended() const;

  // Makes the container whole. `attach_root` is as for BareContainer::AttachRoot().
  void Start(const std::function<void(const Path&)>& attach_root, const Limits& limits,
             CpuClass cpu_class, agent::Switchboard& switchboard);

  const std::shared_ptr<agent::Link>& agent() const { return link_; }
  const Cgroup& cgroup() const { return *cgroup_; }

  const std::string& hostname() const { return hostname_; }
  // Nothing in it can be trusted.
  Fd OpenRoot() const;

  void SetLimits(const Limits& limits, CpuClass cpu_class) {
    cgroup_->SetLimits(limits, cpu_class);
  }
  NameFiles SetNetwork(Networks& networks, const NetworkPolicy& policy);
  // Returns when nothing in it runs.
  void Kill();

 private:
  const Path directory_;
  Cleanup remove_directory_;
  std::optional<Cgroup> cgroup_;
  std::string hostname_;
  pid_t pid_ = 0;
  BareContainer bare_;
  Fd listener_;
  std::shared_ptr<agent::Link> link_;
};

// Rewrites a sandbox's /etc/resolv.conf, and our lines of its /etc/hosts, unless it has wrecked its
// /etc.
void PlaceNameFiles(const std::shared_ptr<agent::Link>& link, const std::string& hostname,
                    const NameFiles& names, const std::function<void()>& while_waiting = nullptr);

}  // namespace dsec
