#pragma once

#include <optional>
#include <string>

#include "base/cleanup.h"
#include "launcher/backends/vm/boot/boot_files.h"
#include "launcher/backends/vm/boot/kernel.h"
#include "launcher/backends/vm/boot/records/kernel_record.h"

namespace dsec {

// A guest directory: records of kernels, their files, and the initramfs for each kernel and agent.
// Whatever has not been used for a week is removed, but for the node's kernel. Safe for concurrent
// use, also by several processes.
class BootCache {
 public:
  explicit BootCache(const Path& directory);

  const Path& directory() const { return directory_; }

  // Waits until nobody else is making the kernel of that name. Readers do not wait for it.
  [[nodiscard]] Cleanup LockForMaking(const std::string& name) const;
  // Replaces the record of that name.
  void Save(const std::string& name, const std::optional<Kernel>& kernel) const;

  // Nothing if there is no such record, and empty files if it says that there is no kernel. Throws
  // kDamaged if the kernel must be saved again.
  std::optional<BootFiles> Find(const std::string& name, std::string_view agent) const;

 private:
  void Write(const std::string& name, std::string_view bytes) const;
  std::string WriteByDigest(std::string_view bytes) const;
  std::string ReadByDigest(const std::string& name) const;
  void RemoveUnused() const;

  Path directory_;
};

}  // namespace dsec
