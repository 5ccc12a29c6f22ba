// A running VM. All that is particular to QEMU is in this folder, and this is its only interface.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "launcher/backends/container/container.h"
#include "launcher/backends/vm/boot/boot_files.h"
#include "launcher/backends/vm/qemu/hardware.h"

namespace dsec {

class Monitor;

// What a VM is put together from.
struct VmParts {
  Hardware hardware;
  Limits limits;
  CpuClass cpu_class = CpuClass::kBestEffort;
  bool merges_pages = false;

  // For a VM with an agent that is not restored.
  std::optional<BootFiles> boot;
  bool is_restored = false;
  // A template's memory. A VM that boots writes to it, and one that is restored cannot.
  std::optional<Path> ram;

  // Without a disk, or with no file for a slot, the guest finds zeros there.
  std::optional<Path> disk;
  std::vector<Fd> layers;  // Detached mounts, by slot.
  Fd anchor;               // A detached mount to hold.

  // For a VM with no agent: attaches a tree, in which the disk's backing file lies at `image`.
  // Unless the VM is restored, the disk is made first.
  std::function<void(const Path&)> attach_environment;
  std::string image;
};

// QEMU is the one command of a container of its own, which sees the VM's files and the node's /usr.
// Destroying this ends both. Nothing that it sends is trusted. Its calls take turns, but for
// the const ones.
class Qemu {
 public:
  // Differs after an upgrade. Throws if QEMU is missing, with the command that installs it.
  static std::string Identity();
  static bool CanOpenKvm();
  static std::string AddressOfDisk();
  static std::string AddressOfLayer(size_t slot);

  // The VM stands still until Continue().
  Qemu(std::unique_ptr<Container> container, const VmParts& parts, const Path& agent_program,
       agent::ClientPoller& poller);
  // Takes over one from an earlier server.
  explicit Qemu(std::unique_ptr<Container> container);
  ~Qemu();

  Container& container() { return *container_; }
  // The guest's serial port, which ends with QEMU. Call it once, before anything below.
  Fd Connect();

  void Load(const Path& state);
  void Continue();
  // Until this, starting may use all of the VM's cores.
  void LimitCpu();
  // Leaves the VM standing still, even if it throws. `state` is all but the disk and the layers,
  // and a template's memory if the VM writes to that.
  void Save(const Path& state, uint64_t ram_bytes);

  // Throws if QEMU says that the node has refused a write to the guest's disk.
  void CheckWrites() const;
  Console console() const;
  // Ends QEMU. Returns the last lines of its console and its errors, as one.
  std::string LastWords() const;

 private:
  void Run(uint64_t job, std::vector<std::string> command, const VmParts& parts) const;
  void MakeOverlay(const VmParts& parts) const;
  Fd ConnectToSocket(const char* path) const;
  // Returns how the last one ended, or nothing if there was none.
  std::string AwaitMigration();

  std::unique_ptr<Container> container_;
  Limits limits_;
  CpuClass cpu_class_ = CpuClass::kBestEffort;
  std::optional<uint64_t> new_disk_bytes_;
  std::unique_ptr<Monitor> monitor_;
  std::atomic<bool> has_monitor_ = false;
};

}  // namespace dsec
