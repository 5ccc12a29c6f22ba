#include "launcher/backends/vm/templates.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/files.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

// Each template takes about 100 MiB of disk.
constexpr size_t kMaxKeptTemplates = 16;

}  // namespace

TemplateCache::Template TemplateCache::Get(const Hardware& hardware, const BootFiles& boot) {
  // The name includes the boot id and QEMU's identity, because templates are not synced to disk and
  // depend on the processor and on QEMU's version.
  const std::string name =
      Sha256(EncodeFields(hardware) + boot.id + Qemu::Identity() + NodesBootId()).Hex();
  const Path place = directory_ / name;
  std::shared_ptr<std::mutex> hold;
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(held_, [](const auto& entry) { return entry.second.expired(); });
    hold = held_[name].lock();
    if (!hold) held_[name] = hold = std::make_shared<std::mutex>();
  }
  const std::scoped_lock making(*hold);
  if (!exists(place / "state")) {
    Make(place, hardware, boot);
    RemoveOldest();
  }
  utimensat(AT_FDCWD, place.c_str(), nullptr, 0);
  return {place / "ram", place / "state", hold};
}

void TemplateCache::Make(const Path& place, const Hardware& hardware, const BootFiles& boot) const {
  // Start with new files, because the QEMU of a killed server may still be writing to the old ones.
  RemoveTree(place);
  MakeDirectories(place, 0700);
  Cleanup discard([&] { RemoveTree(place); });
  WriteFile(place / "ram", "");
  resize_file(place / "ram", hardware.ram_bytes);
  const VmParts parts{.hardware = hardware,
                      .limits = {.disk_bytes = hardware.ram_bytes},
                      .cpu_class = CpuClass::kLatency,
                      .boot = boot,
                      .ram = place / "ram"};
  {
    BootedGuest guest(host_, parts, host_.options.boot_timeout);
    guest.qemu.Save(place / "part", hardware.ram_bytes);
  }
  rename(place / "part", place / "state");
  discard.Cancel();
}

void TemplateCache::RemoveOldest() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names = ListDirectory(directory_);
  std::erase_if(names, [this](const std::string& name) { return held_.contains(name); });
  std::ranges::sort(names, std::greater(),
                    [this](const std::string& name) { return last_write_time(directory_ / name); });
  for (size_t i = kMaxKeptTemplates - 1; i < names.size(); ++i) RemoveTree(directory_ / names[i]);
}

}  // namespace dsec
