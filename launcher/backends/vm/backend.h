#pragma once

#include <set>

#include "launcher/backends/backend.h"
#include "launcher/backends/vm/templates.h"

namespace dsec {

// A node's two kinds of VM. It does no work until there is one.
class VmBackends {
 public:
  // `directory` is for its own state.
  VmBackends(VmHost host, const Path& directory);

  // A container, in a guest on the node's kernel.
  Backend& microvm() { return microvm_; }
  // The environment's own kernel and init where it has them, or a disk image in it.
  Backend& full_vm() { return full_vm_; }

 private:
  class Kind : public Backend {
   public:
    Kind(VmBackends& all, bool whole_system) : all_(all), whole_system_(whole_system) {}

    bool is_installed() const override;
    bool moves_processes() const override { return true; }
    bool boots_disk_images() const override { return whole_system_; }
    std::unique_ptr<Machine> Create(const MachineSpec& spec) override;
    std::unique_ptr<Machine> Adopt(const std::string& record, const MachineSpec& spec) override;
    std::unique_ptr<Machine> Import(const std::string& record, const Path& directory,
                                    const MachineSpec& spec) override;
    void RemoveAbandoned() override;
    void Retire() override {}

   private:
    VmBackends& all_;
    const bool whole_system_;
  };

  bool kvm();

  const VmHost host_;
  const Path directory_;
  Templates templates_;
  Kind microvm_{*this, false};
  Kind full_vm_{*this, true};
  // Until what is abandoned has been removed.
  std::optional<std::set<std::string>> adopted_{std::in_place};

  std::mutex mutex_;  // Guards the one below.
  std::optional<bool> kvm_;
};

}  // namespace dsec
