// Builds a guest's initramfs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launcher/backends/vm/boot/drivers.h"

namespace dsec {

// Returns an uncompressed cpio archive with /init, /dev/console and /modules/NN-NAME.ko. The same
// arguments always give the same bytes.
std::string MakeInitramfs(std::string_view init, const std::vector<KernelModule>& modules,
                          const std::vector<KernelModule>& engine_modules);

}  // namespace dsec
