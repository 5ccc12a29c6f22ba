#pragma once

#include "fs/client/layer_devices.h"
#include "launcher/backends/backend.h"
#include "launcher/backends/vm/guest/protocol.h"
#include "launcher/backends/vm/templates.h"

namespace dsec {

// A VM through its life: a directory, and while it is not paused, a QEMU.
//
// The directory has its disk, the name of its QEMU's container, and when it is paused its state.
// The state appears only once it is whole, and goes before the guest runs again. So a server that
// finds one knows that the disk matches it, whenever the last server was killed.
class VmMachine : public Machine {
 public:
  // What never changes.
  struct Identity {
    static constexpr ObjectType kType{"vm", "record of a sandbox's VM"};
    std::string name;
    Hardware hardware;
    std::string hostname;
    static void Fields(auto& self, auto& visit) { visit(self.name, self.hardware, self.hostname); }
  };

  // One of the three calls below follows.
  VmMachine(const VmHost& host, const Path& parent, Identity identity, MachineSpec spec);
  ~VmMachine() override;

  // Fits the hardware to the sandbox. If the guest fails, that is no error, but its agent is lost.
  // `boot` is for a VM with an agent, and `templates` may be null.
  void Start(const std::optional<BootFiles>& boot, Templates* templates, bool whole_system);
  void Adopt();
  void Import(const Path& directory);

  std::string Record() const override;
  std::shared_ptr<agent::Client> agent() const override { return line_.agent(); }
  ReadReport CheckReads(const ReadPeriod& period) const override;
  std::optional<Duration> TimeStalled() const override;
  void CheckParts() const override;
  std::string Diagnose() const override;
  uint64_t most_output_bytes() const override { return identity_.hardware.MostOutputBytes(); }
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
  void SetRun(std::shared_ptr<Qemu> qemu, std::string lease);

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
  void TellNames();
  void RequireGuest() const;

  const VmHost& host_;
  Identity identity_;
  const Path directory_;
  MachineSpec spec_;
  const int64_t began_ = UnixMilliseconds();
  GuestSerialPort line_;
  // For the guest's /etc, as they should be and as they are.
  std::optional<NameFiles> names_;
  std::optional<NameFiles> told_names_;
  Cleanup guarded_;

  mutable std::mutex mutex_;  // Guards all below.
  std::shared_ptr<Qemu> qemu_;
  std::string lease_;
  uint64_t pid_namespace_ = 0;  // Of its last QEMU.
  Duration stalled_earlier_{};
  bool killed_ = false;
};

}  // namespace dsec
