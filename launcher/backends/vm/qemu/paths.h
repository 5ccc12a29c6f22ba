// Where QEMU finds things in its container.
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
// With ".in" and ".out".
constexpr const char* kConsolePipes = "/run/console";
// The jail moves standard input here.
constexpr int kConsoleInput = 3;

}  // namespace dsec::qemu
