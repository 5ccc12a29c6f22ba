#include "launcher/backends/vm/host.h"

#include "base/files.h"
#include "base/notice.h"
#include "base/text.h"
#include "launcher/backends/vm/guest/protocol.h"

namespace dsec {
namespace {

// A boot takes a fraction of a second with KVM, and a few seconds without.
constexpr Duration kTrialPatience = std::chrono::seconds(10);

struct Trial {
  static constexpr ObjectType kType{"vk", "result of a trial boot"};
  std::string circumstances;
  std::string problem;  // Empty if the guest booted.
  static void Fields(auto& self, auto& visit) { visit(self.circumstances, self.problem); }
};

// Returns why KVM cannot be used, or "" if it can. Only a trial boot tells, because on some
// machines /dev/kvm opens but cannot run a guest.
std::string WhyNotKvm(const VmHost& host) {
  if (!Qemu::CanOpenKvm()) return "/dev/kvm cannot be opened";
  VmParts parts{.hardware = {.kvm = true},
                .limits = {.memory_bytes = kMiB, .cpus = 1},
                .cpu_class = CpuClass::kLatency,
                .boot = NodesBootFiles(host.boot_files)};
  parts.hardware.Fit(parts.limits, {});
  const Path remembered = host.boot_files.directory / "kvm-trial";
  const std::string circumstances = NodesBootId() + Qemu::Identity();
  Trial trial;
  BestEffort([&] { trial = DecodeSealed<Trial>(ReadFile(remembered)); });
  if (trial.circumstances == circumstances) return trial.problem;
  trial = {circumstances};
  try {
    const BareGuest guest(host, parts, kTrialPatience);
  } catch (const Error& error) {
    trial.problem = fmt::format("a trial boot with KVM failed, as {} remembers: {}",
                                remembered.native(), error.what());
  }
  BestEffort([&] { ReplaceFile(remembered, EncodeSealed(trial)); });
  return trial.problem;
}

}  // namespace

BareGuest::BareGuest(const VmHost& host, const VmParts& parts, Duration patience)
    : qemu(host.containers.Take(), parts, host.boot_files.agent_program, host.poller),
      line(host.poller, patience) {
  try {
    line.Attach(qemu.Connect());
    qemu.Continue();
    AwaitBoot(line, parts.hardware, patience);
  } catch (const Error& error) {
    Fail("{}{}", error.what(), WithLastWords(qemu));
  }
}

void AwaitBoot(GuestSerialPort& line, const Hardware& hardware, Duration patience) {
  guest::FindDisks order{{Qemu::AddressOfDisk()}};
  for (size_t slot = 0; slot < hardware.layer_bytes.size(); ++slot) {
    order.addresses.push_back(Qemu::AddressOfLayer(slot));
  }
  line.Call(order, patience);
}

std::string WithLastWords(const Qemu& qemu) {
  const std::string words = qemu.LastWords();
  return words.empty() ? "; its console is empty" : "; its console's last lines: " + words;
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
