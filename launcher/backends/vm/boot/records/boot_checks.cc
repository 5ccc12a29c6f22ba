#include "launcher/backends/vm/boot/records/boot_checks.h"

#include "base/error.h"
#include "base/process.h"
#include "launcher/backends/vm/boot/records/kernel_record.h"
#include "layerstore/core/environment.h"

namespace dsec {
namespace {

Finding CheckQemu() {
  const char* remedy = "run: apt-get install qemu-system-x86 qemu-utils";
  const std::optional<Path> qemu = FindOnPath("qemu-system-x86_64");
  if (!qemu) {
    return {Finding::Level::kWarning, "qemu", "qemu-system-x86_64 is missing, so no VM can start",
            remedy};
  }
  if (!FindOnPath("qemu-img")) {
    return {Finding::Level::kWarning, "qemu", "qemu-img is missing, so no disk image can boot",
            remedy};
  }
  return {Finding::Level::kOk, "qemu", *qemu};
}

Finding CheckGuestKernel(const Path& directory) {
  Finding finding{
      Finding::Level::kWarning, "guest kernel",
      fmt::format("there is none in {}, so the first VM downloads one", directory.native()),
      "run: dsec prepare-vm"};
  try {
    if (const auto record = ReadKernelRecord(directory / kKernelsFolder / kNodesKernel)) {
      return {Finding::Level::kOk, finding.subject,
              fmt::format("{}, {} DAX, {} DAMON reclaim", record->release,
                          record->CanUseDax() ? "with" : "without",
                          record->has_damon_reclaim ? "with" : "without")};
    }
  } catch (const std::exception& error) {
    finding.detail = error.what();
  }
  return finding;
}

}  // namespace

void RequireVmArchitecture() {
  if (HostArchitecture() == "amd64") return;
  Fail(ErrorKind::kUsage, "VMs run only on x86-64, and this node is {}; use the backend container",
       HostArchitecture());
}

std::vector<Finding> CheckVmBoot(const Path& guest_directory) {
  try {
    RequireVmArchitecture();
  } catch (const Error& error) {
    return {{Finding::Level::kWarning, "qemu", error.what()}};
  }
  return {CheckQemu(), CheckGuestKernel(guest_directory)};
}

}  // namespace dsec
