#include "launcher/backends/vm/backend.h"

#include <future>

#include "base/files.h"
#include "base/mount.h"
#include "launcher/backends/vm/machine.h"

namespace dsec {
namespace {

std::optional<BootFiles> FindOwnKernel(const VmHost& host, const PinnedEnvironment& environment,
                                       const Path& mount_point) {
  MountOptions options = host.layers.usual();
  options.environment = environment.names;
  options.user = "the search for a VM's kernel";
  options.read_only = true;
  EnvironmentMount mount(options);
  // Mount on a separate thread with its own mount namespace, so that nothing else sees the mount.
  return std::async(std::launch::async,
                    [&] {
                      EnterPrivateMountNamespace();
                      mount.AttachAt(mount_point);
                      const Mount attached(mount_point);
                      return EnvironmentBootFiles(host.boot_files, Open(mount_point, O_PATH).get(),
                                                  environment.names);
                    })
      .get();
}

}  // namespace

VmBackends::VmBackends(VmHost host, const Path& directory)
    : host_(std::move(host)),
      directory_(directory / "vms"),
      templates_(host_, directory / "templates") {
  MakeDirectories(directory_, 0700);
}

bool VmBackends::kvm() {
  const std::scoped_lock lock(mutex_);
  if (!kvm_) kvm_ = UsesKvm(host_);
  return *kvm_;
}

bool VmBackends::VmBackend::is_installed() const {
  return BestEffort([] { Qemu::Identity(); });
}

std::unique_ptr<Machine> VmBackends::VmBackend::HandOver(std::unique_ptr<Machine> machine) const {
  if (whole_system_ && !machine->agent()->lost()) machine->agent()->BlameErrorsOnSandbox();
  return machine;
}

std::unique_ptr<Machine> VmBackends::VmBackend::Create(const MachineSpec& spec) {
  const VmHost& host = shared_.host_;
  // Throws if QEMU is missing, before any kernel is downloaded.
  const std::string newest = Qemu::NewestMachine();
  Hardware hardware{.kvm = shared_.kvm(), .has_agent = !spec.disk_image, .machine = newest};
  std::optional<BootFiles> boot;
  if (hardware.has_agent) {
    if (whole_system_) boot = FindOwnKernel(host, spec.environment, shared_.directory_);
    if (!boot) boot = NodeBootFiles(host.boot_files);
    hardware.dax = host.options.dax && boot->can_use_dax;
    hardware.reclaims = host.options.reclaims;
  }
  auto machine = std::make_unique<VmMachine>(
      host, shared_.directory_,
      VmMachine::Identity{RandomHex(8), hardware, spec.system.Named().hostname}, spec);
  machine->Start(boot, host.options.templates ? &shared_.templates_ : nullptr, whole_system_);
  return HandOver(std::move(machine));
}

std::unique_ptr<Machine> VmBackends::VmBackend::Adopt(const std::string& record,
                                                      const MachineSpec& spec) {
  const auto identity = VmMachine::Identity::Decode(record);
  if (shared_.adopted_) shared_.adopted_->insert(identity.name);
  auto machine = std::make_unique<VmMachine>(shared_.host_, shared_.directory_, identity, spec);
  machine->Adopt();
  return HandOver(std::move(machine));
}

std::unique_ptr<Machine> VmBackends::VmBackend::Import(const std::string& record,
                                                       const Path& directory,
                                                       const MachineSpec& spec) {
  auto identity = VmMachine::Identity::Decode(record);
  identity.name = RandomHex(8);
  if (identity.hardware.kvm && !shared_.kvm()) Fail("the VM ran on KVM, which this node lacks");
  auto machine = std::make_unique<VmMachine>(shared_.host_, shared_.directory_, identity, spec);
  machine->Import(directory);
  return HandOver(std::move(machine));
}

void VmBackends::VmBackend::RemoveAbandoned() {
  if (const auto adopted = std::exchange(shared_.adopted_, {})) {
    shared_.host_.containers.RemoveAllBut(shared_.directory_, *adopted);
  }
}

}  // namespace dsec
