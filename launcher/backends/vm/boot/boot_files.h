// Finds or prepares the kernel and initramfs that a guest boots.
#pragma once

#include <optional>
#include <string>

#include "base/fd.h"

namespace dsec {

// Any user can read both files. They are kept for a week after the last call that returned them.
struct BootFiles {
  Path kernel;
  // The initramfs has dsec-agent as /init. Under /modules it has the drivers that are not built
  // into the kernel, uncompressed, with names that sort in load order.
  Path initramfs;
  // Changes if either file changes. It can be used as a file name.
  std::string id;
  bool can_use_dax = false;
  bool has_damon_reclaim = false;
  std::string release;  // As `uname -r` prints it.
};

struct BootFileOptions {
  Path directory;  // Where the files are cached. Several processes may share it.
  Path agent_program;
};

// The functions below are safe for concurrent use.

// Unpacks a kernel into the directory as the node's guest kernel, replacing any earlier one, and
// returns its release. Nothing is installed on the system. `source` is a .deb file or the name of
// an apt package, and defaults to what ReadDefaultKernel() chooses.
std::string PrepareGuestKernel(const Path& directory, const std::optional<std::string>& source);

// Returns the files for the node's guest kernel, and prepares the default kernel if there is none.
// The kernel is an ELF file if QEMU can boot it that way, which saves the guest from decompressing
// it.
BootFiles NodeBootFiles(const BootFileOptions& options);

// Returns the files for the newest kernel in the untrusted directory `tree`, or nothing if it has
// no kernel. `tree_id` identifies the tree's content, so that a second call need not read the tree.
// The kernel stays a bzImage, and so keeps its address randomisation.
std::optional<BootFiles> EnvironmentBootFiles(const BootFileOptions& options, int tree,
                                              const std::string& tree_id);

}  // namespace dsec
