// The kernel and initramfs that a guest boots.
#pragma once

#include <optional>
#include <string>

#include "base/fd.h"

namespace dsec {

// Any user can read both. They stay for a week after the last call that returned them.
struct BootFiles {
  Path kernel;
  // Has dsec-agent as /init, and under /modules the drivers that the kernel does not have built in,
  // uncompressed, with names that sort in the order in which they load.
  Path initramfs;
  // Differs if either file does, and is fit for a file's name.
  std::string id;
  bool has_pmem = false;  // Whether it has virtio-pmem, and DAX.
  bool has_damon_reclaim = false;
  std::string release;  // As `uname -r` prints it.
};

struct BootFileOptions {
  Path directory;  // Where they are kept. Several processes may share it.
  Path agent_program;
};

// These are safe for concurrent use.

// Unpacks a kernel in the directory, in place of any earlier one, and installs nothing. `source` is
// a .deb, or the name of a package for apt. By default it is Debian's newest cloud kernel that apt
// knows. Returns its release.
std::string PrepareGuestKernel(const Path& directory, const std::optional<std::string>& source);

// For that kernel. If there is none, it is prepared first. It is an ELF file where QEMU can boot
// that, which saves the guest from decompressing it.
BootFiles NodesBootFiles(const BootFileOptions& options);

// For the newest kernel in `tree`, a directory that is not trusted, or nothing if it has none.
// `tree_id` names the tree's content, so that a second call reads none of it. The kernel stays a
// bzImage, and so keeps its address randomisation.
std::optional<BootFiles> OwnBootFiles(const BootFileOptions& options, int tree,
                                      const std::string& tree_id);

}  // namespace dsec
