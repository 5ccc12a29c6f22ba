#pragma once

#include "launcher/backends/container/container_pool.h"
#include "launcher/backends/node_layers.h"
#include "launcher/backends/vm/options.h"
#include "launcher/backends/vm/qemu/qemu.h"
#include "launcher/backends/vm/serial_port.h"
#include "launcher/limits/disk_guard.h"

namespace dsec {

// What all of a node's VMs share. It outlives them.
struct VmHost {
  VmOptions options;
  BootFileOptions boot_files;
  ContainerPool& containers;
  NodeLayers& layers;
  Networks& networks;
  agent::ClientPoller& poller;
  DiskGuard& guard;
};

// A guest that has booted, and has no sandbox in it yet.
struct BareGuest {
  // If it does not within `patience`, the error has its console's last lines.
  BareGuest(const VmHost& host, const VmParts& parts, Duration patience);

  Qemu qemu;
  GuestSerialPort line;
};

// Returns once the guest's supervisor has all its devices.
void AwaitBoot(GuestSerialPort& line, const Hardware& hardware, Duration patience);

// To follow the reason why a guest failed.
std::string WithLastWords(const Qemu& qemu);

// Whether VMs use KVM. For `auto`, that takes a trial boot, once each time that the node starts.
bool UsesKvm(const VmHost& host);

// Differs each time that the node starts.
std::string NodesBootId();

}  // namespace dsec
