#pragma once

#include "launcher/backends/vm/qemu/qemu.h"

namespace dsec::qemu {

// The file tree of QEMU's container. Only the disk, and a template that is being made, can be
// written, besides a few MiB of memory.
class Root {
 public:
  // Binds the node's files. `parts` must outlive this.
  Root(const VmParts& parts, const Path& agent_program);

  // For Container::Start().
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
