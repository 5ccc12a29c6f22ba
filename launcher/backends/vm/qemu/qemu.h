// Runs one VM. All QEMU-specific code is in this folder, and this header is its interface.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "launcher/backends/container/container.h"
#include "launcher/backends/vm/boot/boot_files.h"
#include "launcher/backends/vm/qemu/hardware.h"

namespace dsec {

class Monitor;

// The hardware, limits and files from which a VM is started.
struct VmParts {
  Hardware hardware;
  Limits limits;
  CpuClass cpu_class = CpuClass::kBestEffort;
  bool merges_pages = false;

  // Set for a VM that has an agent and boots, as opposed to being restored.
  std::optional<BootFiles> boot;
  bool is_restored = false;
  // A template's memory file. A VM that boots writes to the file, and a restored VM only reads it.
  std::optional<Path> ram;

  // If there is no disk, or no file for a layer slot, the guest's device reads as zeros.
  std::optional<Path> disk;
  std::vector<Fd> layers;  // Detached mounts, by slot.
  Fd anchor;               // A detached mount that keeps the layers' lease alive.

  // For a VM without an agent, this attaches the environment, in which `image` is the path of the
  // disk's backing file. Unless the VM is restored, a new qcow2 disk is made on top of that file.
  std::function<void(const Path&)> attach_environment;
  std::string image;
};

// QEMU runs as the only command in a container of its own, which sees just the VM's files and the
// node's /usr. Destroying this object ends both. Nothing that QEMU sends is trusted. The caller
// must serialize calls, except to the const functions.
class Qemu {
 public:
  // Returns text that changes when QEMU is upgraded. If QEMU is missing, the error says how to
  // install it.
  static std::string Identity();
  // QEMU drops a version of its machine after six years. A VM keeps the one that it started with,
  // so the newest lets a paused VM outlive the most upgrades.
  static std::string NewestMachine();
  static bool CanOpenKvm();
  static std::string AddressOfDisk();
  static std::string AddressOfLayer(size_t slot);

  // Starts QEMU. The guest does not run until Continue().
  Qemu(std::unique_ptr<Container> container, const VmParts& parts, const Path& agent_program,
       agent::ClientPoller& poller);
  // Takes over a QEMU that an earlier server started.
  explicit Qemu(std::unique_ptr<Container> container);
  ~Qemu();

  Container& container() { return *container_; }
  // Returns the guest's serial port, which closes when QEMU exits. Call it once, before any of the
  // functions below.
  Fd Connect();

  // Under KVM, QEMU stops a guest whose memory cannot be read, and does not exit. When `events`
  // is readable, call ThrowIfStopped().
  int events() const;
  void ThrowIfStopped() const;

  void Load(const Path& state);
  void Continue();
  // Applies the sandbox's CPU limit. Until then, the VM may use all of its cores to start.
  void LimitCpu();
  // Stops the VM and saves it in `state`. The VM stays stopped, even if this throws. The file omits
  // the disk and the layers, and also the memory if the VM writes that to a template's file.
  void Save(const Path& state, uint64_t ram_bytes);

  // Throws if QEMU reports that a write to the guest's disk has failed on the node.
  void CheckWrites() const;
  // Returns whether the guest still runs, or ended by its own act. It is false if QEMU was killed,
  // crashed or hangs. A guest that KVM gave up on counts as its own doing, unless a read failed.
  bool LeftGuestInControl() const;
  Console console() const;
  // Kills QEMU, and returns the last lines of its console and error output, joined into one line.
  std::string KillAndReadConsole() const;

 private:
  void Run(uint64_t job, std::vector<std::string> command, const VmParts& parts) const;
  void MakeOverlay(const VmParts& parts) const;
  Fd ConnectToSocket(const char* path) const;
  // Waits for any save or load to end. Returns its final status, or "" if there has been none.
  std::string AwaitMigration();

  std::unique_ptr<Container> container_;
  Limits limits_;
  CpuClass cpu_class_ = CpuClass::kBestEffort;
  std::optional<uint64_t> new_disk_bytes_;
  std::unique_ptr<Monitor> monitor_;
  std::atomic<bool> has_monitor_ = false;
};

}  // namespace dsec
