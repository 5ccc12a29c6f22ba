// The two VM backends: microVMs and full VMs.
#pragma once

#include <set>

#include "launcher/backends/backend.h"
#include "launcher/backends/vm/templates.h"

namespace dsec {

// Holds both backends and the state that they share. It does no work until a VM is needed.
class VmBackends {
 public:
  // `directory` is where the backends keep their VMs and templates.
  VmBackends(VmHost host, const Path& directory);

  // Runs the sandbox as a container inside a guest that boots the node's guest kernel.
  Backend& microvm() { return microvm_; }
  // Boots the environment's own kernel and init if it has them, or a disk image in the environment.
  Backend& full_vm() { return full_vm_; }

 private:
  class VmBackend : public Backend {
   public:
    VmBackend(VmBackends& shared, bool whole_system)
        : shared_(shared), whole_system_(whole_system) {}

    bool is_installed() const override;
    bool moves_processes() const override { return true; }
    bool boots_disk_images() const override { return whole_system_; }
    std::unique_ptr<Machine> Create(const MachineSpec& spec) override;
    std::unique_ptr<Machine> Adopt(const std::string& record, const MachineSpec& spec) override;
    std::unique_ptr<Machine> Import(const std::string& record, const Path& directory,
                                    const MachineSpec& spec) override;
    void RemoveAbandoned() override;
    void Shutdown() override {}

   private:
    // Marks the point from which a full VM's root answers for what happens inside the guest.
    std::unique_ptr<Machine> HandOver(std::unique_ptr<Machine> machine) const;

    VmBackends& shared_;
    const bool whole_system_;
  };

  bool kvm();

  const VmHost host_;
  const Path directory_;
  TemplateCache templates_;
  VmBackend microvm_{*this, false};
  VmBackend full_vm_{*this, true};
  // The names of the adopted VMs. RemoveAbandoned() resets it, so that it runs once for both kinds.
  std::optional<std::set<std::string>> adopted_{std::in_place};

  std::mutex mutex_;  // Guards `kvm_`.
  std::optional<bool> kvm_;
};

}  // namespace dsec
