// The Machine of the VM backends.
#pragma once

#include "fs/client/layer_devices.h"
#include "launcher/backends/backend.h"
#include "launcher/backends/vm/guest/protocol.h"
#include "launcher/backends/vm/templates.h"

namespace dsec {

// A VM consists of a directory and, unless it is paused, a QEMU process.
//
// The directory holds the VM's disk, the name of QEMU's container and, while the VM is paused, its
// saved state. The state file appears only once it is complete, and is removed before the guest
// runs again. So a server that finds a state file knows that the disk matches it, at whatever
// moment the previous server was killed.
class VmMachine : public Machine {
 public:
  // The properties that stay the same for the VM's whole life.
  struct Identity {
    static constexpr ObjectType kType{"vm", "record of a sandbox's VM", 2};
    // Version 1 has no machine.
    static Identity Decode(const std::string& record);

    std::string name;
    Hardware hardware;
    std::string hostname;
    static void Fields(auto& self, auto& visit) {
      visit(self.name, self.hardware, self.hostname, self.hardware.machine);
    }
  };

  // Follow this with Start(), Adopt() or Import().
  VmMachine(const VmHost& host, const Path& parent, Identity identity, MachineSpec spec);
  ~VmMachine() override;

  // Sizes the hardware for the sandbox, and starts the guest. If the guest fails to start, this
  // does not throw, but agent()->lost() is true. `boot` is set only for a VM with an agent.
  // `templates` may be null.
  void Start(const std::optional<BootFiles>& boot, TemplateCache* templates, bool whole_system);
  void Adopt();
  void Import(const Path& directory);

  std::string Record() const override;
  std::shared_ptr<agent::Client> agent() const override { return serial_port_.agent(); }
  ReadReport CheckReads(const ReadPeriod& period) const override;
  Path FindCgroup() const override;
  void CheckDiskAndNetwork() const override;
  Diagnosis Diagnose() const override;
  uint64_t max_output_bytes() const override { return identity_.hardware.MaxOutputBytes(); }
  std::optional<std::string> accelerator() const override;
  std::optional<Console> console() const override;

  bool paused() const override { return !qemu() && !agent()->lost(); }
  void Pause() override;
  void Resume() override;
  void SetNetwork(const NetworkPolicy& policy) override;
  void WithWritableLayer(const std::function<void(const WritableLayer&)>& use) override;
  std::vector<std::unique_ptr<Machine>> Fork(const MachineSpec& spec, size_t count) override;
  void Export(const Path& directory) override;
  void PublishProfile() override;
  void Kill() override;

 private:
  bool has_agent() const { return identity_.hardware.has_agent; }
  std::shared_ptr<Qemu> qemu() const;
  void SetQemu(std::shared_ptr<Qemu> qemu, std::string lease);

  MountOptions LayerOptions() const;
  void Launch(VmParts parts, LayerDevices devices);
  void StartGuest(const guest::Start& start);
  Fd LoadState();
  void Restore();
  void Suspend();
  std::unique_ptr<VmMachine> CopyFrom(const Path& saved, const MachineSpec& spec) const;
  void SetClockAndSeed();
  void Continue();
  void Freeze(bool drop_caches);
  void Thaw();
  void UpdateNameFiles();
  void RequireGuest() const;

  const VmHost& host_;
  Identity identity_;
  const Path directory_;
  MachineSpec spec_;
  const int64_t began_ = UnixMilliseconds();
  GuestSerialPort serial_port_;
  // The name files that the guest's /etc should have, and those that were last written there.
  std::optional<NameFiles> name_files_;
  std::optional<NameFiles> written_name_files_;
  Cleanup disk_watch_;

  // Diagnosing ends QEMU, so only the first diagnosis has the evidence.
  mutable std::once_flag diagnosed_;
  mutable Diagnosis diagnosis_;

  mutable std::mutex mutex_;  // Guards all members below.
  std::shared_ptr<Qemu> qemu_;
  std::string lease_;
  uint64_t pid_namespace_ = 0;  // That of the most recent QEMU process.
  bool killed_ = false;
};

}  // namespace dsec
