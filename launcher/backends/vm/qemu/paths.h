// The paths of a VM's files inside QEMU's container.
#pragma once

#include <string>

namespace dsec::qemu {

constexpr const char* kJail = "/dsec-agent";
constexpr const char* kKernel = "/vm/kernel";
constexpr const char* kInitramfs = "/vm/initramfs";
constexpr const char* kRam = "/vm/ram";
constexpr const char* kDisk = "/vm/disk";
constexpr const char* kEnvironment = "/vm/environment";
inline std::string LayerPath(size_t slot) { return "/vm/layer" + std::to_string(slot); }

constexpr const char* kMonitorSocket = "/run/monitor";
constexpr const char* kPortSocket = "/run/port";
// QEMU appends ".in" and ".out" to this path.
constexpr const char* kConsolePipes = "/run/console";
// The jail duplicates standard input to this descriptor.
constexpr int kConsoleInput = 3;

}  // namespace dsec::qemu
