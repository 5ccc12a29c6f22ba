// The on-disk cache of guest kernels and initramfs files.
#pragma once

#include <optional>
#include <string>

#include "base/cleanup.h"
#include "launcher/backends/vm/boot/boot_files.h"
#include "launcher/backends/vm/boot/kernel.h"
#include "launcher/backends/vm/boot/records/kernel_record.h"

namespace dsec {

// Manages the guest directory, which holds a record of each kernel, the kernel's files, and an
// initramfs for each combination of kernel and agent. Files that have not been used for a week are
// removed, except those of the node's kernel. Safe for concurrent use, also by several processes.
class BootCache {
 public:
  explicit BootCache(const Path& directory);

  const Path& directory() const { return directory_; }

  // Waits until nobody else is preparing the kernel with this name. The lock does not block
  // readers.
  [[nodiscard]] Cleanup LockForMaking(const std::string& name) const;
  // Stores the kernel, or the fact that there is none, replacing any record with this name.
  void Save(const std::string& name, const std::optional<Kernel>& kernel) const;

  // Returns nothing if there is no such record, and an empty BootFiles if the record says that
  // there is no kernel. Throws kDamaged if the kernel must be saved again.
  std::optional<BootFiles> Find(const std::string& name, std::string_view agent) const;

 private:
  void Write(const std::string& name, std::string_view bytes) const;
  std::string WriteByDigest(std::string_view bytes) const;
  std::string ReadByDigest(const std::string& name) const;
  void RemoveUnused() const;

  Path directory_;
};

}  // namespace dsec
