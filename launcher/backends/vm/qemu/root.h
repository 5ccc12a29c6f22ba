// The root filesystem of QEMU's container.
#pragma once

#include "launcher/backends/vm/qemu/qemu.h"

namespace dsec::qemu {

// The only writable files are the VM's disk, a template that is being made, and a tmpfs of a few
// MiB.
class Root {
 public:
  // Prepares bind mounts of the node's files. `parts` must outlive this object.
  Root(const VmParts& parts, const Path& agent_program);

  // Builds the tree at `top`. Pass this to Container::Start().
  void AttachAt(const Path& top) const;

 private:
  void Bind(const Path& inside, const Path& outside, bool writable = false);

  const VmParts& parts_;
  std::map<Path, Fd> mounts_;
  std::map<Path, Path> links_;
  std::map<Path, uint64_t> zeros_;
  dev_t kvm_device_ = 0;
};

}  // namespace dsec::qemu
