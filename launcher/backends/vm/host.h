// What all of a node's VMs share, and helpers for booting a guest.
#pragma once

#include "launcher/backends/container/container_pool.h"
#include "launcher/backends/node_layers.h"
#include "launcher/backends/vm/options.h"
#include "launcher/backends/vm/qemu/qemu.h"
#include "launcher/backends/vm/serial_port.h"
#include "launcher/limits/disk_guard.h"

namespace dsec {

// The node's settings and services for VMs. It must outlive the VMs.
struct VmHost {
  VmOptions options;
  BootFileOptions boot_files;
  ContainerPool& containers;
  NodeLayers& layers;
  Networks& networks;
  agent::ClientPoller& poller;
  DiskGuard& guard;
};

// A guest that has booted but holds no sandbox yet. Templates and the KVM trial use it.
struct BootedGuest {
  // Throws, with the last lines of the console, if the guest does not boot within `timeout`.
  BootedGuest(const VmHost& host, const VmParts& parts, Duration timeout);

  Qemu qemu;
  GuestSerialPort serial_port;
};

// Returns once the guest's supervisor has found all its block devices.
void AwaitBoot(GuestSerialPort& serial_port, const Hardware& hardware, Duration timeout);

// Ends QEMU, and returns the end of its console output as a clause to append to an error.
std::string KillAndDescribeConsole(const Qemu& qemu);

// Returns whether VMs use KVM. With the setting `auto`, finding out takes a trial boot, whose
// result is remembered until the node reboots or QEMU changes.
bool UsesKvm(const VmHost& host);

// Returns an id that changes each time that the node boots.
std::string NodesBootId();

}  // namespace dsec
