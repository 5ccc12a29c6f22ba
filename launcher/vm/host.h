#pragma once

#include "launcher/container/cell_pool.h"
#include "launcher/limits/disk_guard.h"
#include "launcher/node_layers.h"
#include "launcher/vm/line.h"
#include "launcher/vm/options.h"
#include "launcher/vm/qemu/qemu.h"

namespace dsec {

// What all of a node's VMs share. It outlives them.
struct VmHost {
  VmOptions options;
  BootFileOptions boot_files;
  CellPool& cells;
  NodeLayers& layers;
  Networks& networks;
  agent::Switchboard& switchboard;
  DiskGuard& guard;
};

// A guest that has booted, and has no sandbox in it yet.
struct BareGuest {
  // If it does not within `patience`, the error has its console's last lines.
  BareGuest(const VmHost& host, const VmParts& parts, Duration patience);

  Qemu qemu;
  GuestLine line;
};

// Returns once the guest's supervisor has all its devices.
void AwaitBoot(GuestLine& line, const Hardware& hardware, Duration patience);

// To follow the reason why a guest failed.
std::string WithLastWords(const Qemu& qemu);

// Whether VMs use KVM. For `auto`, that takes a trial boot, once each time that the node starts.
bool UsesKvm(const VmHost& host);

// Differs each time that the node starts.
std::string NodesBootId();

}  // namespace dsec
