#include "launcher/backends/vm/host.h"

#include "base/files.h"
#include "base/notice.h"
#include "base/text.h"
#include "launcher/backends/vm/guest/protocol.h"

namespace dsec {
namespace {

// A boot takes a fraction of a second with KVM, and a few seconds without.
constexpr Duration kTrialTimeout = std::chrono::seconds(10);

struct KvmTrial {
  static constexpr ObjectType kType{"vk", "result of a trial boot"};
  std::string circumstances;
  std::string problem;  // Empty if the guest booted.
  static void Fields(auto& self, auto& visit) { visit(self.circumstances, self.problem); }
};

// Returns why KVM cannot be used, or "" if it can. Only a trial boot tells, because on some
// machines /dev/kvm opens but cannot run a guest.
std::string WhyNotKvm(const VmHost& host) {
  if (!Qemu::CanOpenKvm()) return "/dev/kvm cannot be opened";
  VmParts parts{.hardware = {.kvm = true, .machine = Qemu::NewestMachine()},
                .limits = {.memory_bytes = kMiB, .cpus = 1},
                .cpu_class = CpuClass::kLatency,
                .boot = NodeBootFiles(host.boot_files)};
  parts.hardware.Fit(parts.limits, {});
  const Path remembered = host.boot_files.directory / "kvm-trial";
  const std::string circumstances = NodesBootId() + Qemu::Identity();
  KvmTrial trial;
  BestEffort([&] { trial = DecodeSealed<KvmTrial>(ReadFile(remembered)); });
  if (trial.circumstances == circumstances) return trial.problem;
  trial = {circumstances};
  try {
    const BootedGuest guest(host, parts, kTrialTimeout);
  } catch (const Error& error) {
    trial.problem = fmt::format("a trial boot with KVM failed (the result is cached in {}): {}",
                                remembered.native(), error.what());
  }
  BestEffort([&] { ReplaceFile(remembered, EncodeSealed(trial)); });
  return trial.problem;
}

}  // namespace

BootedGuest::BootedGuest(const VmHost& host, const VmParts& parts, Duration timeout)
    : qemu(host.containers.Take(), parts, host.boot_files.agent_program, host.poller),
      serial_port(host.poller, timeout) {
  try {
    serial_port.Attach(qemu.Connect(), qemu);
    qemu.Continue();
    AwaitBoot(serial_port, parts.hardware, timeout);
  } catch (const Error& error) {
    Fail("{}{}", error.what(), KillAndDescribeConsole(qemu));
  }
}

void AwaitBoot(GuestSerialPort& serial_port, const Hardware& hardware, Duration timeout) {
  guest::FindDisks request{{Qemu::AddressOfDisk()}};
  for (size_t slot = 0; slot < hardware.layer_bytes.size(); ++slot) {
    request.addresses.push_back(Qemu::AddressOfLayer(slot));
  }
  serial_port.Call(request, timeout);
}

std::string KillAndDescribeConsole(const Qemu& qemu) {
  const std::string text = qemu.KillAndReadConsole();
  return text.empty() ? "; its console is empty" : "; its console's last lines: " + text;
}

bool UsesKvm(const VmHost& host) {
  if (host.options.accelerator == "tcg") return false;
  if (host.options.accelerator == "kvm") {
    if (!Qemu::CanOpenKvm()) Fail("/dev/kvm cannot be opened; set vm_accelerator to auto");
    return true;
  }
  const std::string problem = WhyNotKvm(host);
  Warn(problem.empty() ? "VMs run with KVM" : "VMs run with TCG, which is slow, since " + problem);
  return problem.empty();
}

std::string NodesBootId() { return std::string(Trim(ReadFile("/proc/sys/kernel/random/boot_id"))); }

}  // namespace dsec
