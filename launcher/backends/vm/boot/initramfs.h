#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launcher/backends/vm/boot/drivers.h"

namespace dsec {

// An uncompressed cpio archive with /init, /dev/console and /modules/NN-NAME.ko. It depends on
// nothing but the arguments.
std::string MakeInitramfs(std::string_view init, const std::vector<KernelModule>& modules);

}  // namespace dsec
