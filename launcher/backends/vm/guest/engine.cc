#include "launcher/backends/vm/guest/engine.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/mount.h"
#include "base/text.h"
#include "launcher/backends/vm/guest/root.h"

namespace dsec::guest {

// An overlay cannot write to another overlay, so the engine's images go straight to the disk.
EngineSupport::EngineSupport(std::vector<Driver> drivers) : drivers_(std::move(drivers)) {
  for (const char* name : {"docker", "containerd"})
    storage_.emplace_back(Path("/var/lib") / name, CloneMount(DirectoryOnDisk(name)));
}

void EngineSupport::SetUp(const std::string& search_path) && {
  const std::vector<Driver> drivers = std::move(drivers_);
  std::error_code absent;
  if (std::ranges::none_of(Split(search_path, ':'), [&](const Path& directory) {
        return exists(directory / "dockerd", absent);
      }))
    return;
  LoadDrivers(drivers);
  for (const auto& [path, storage] : storage_) {
    // Images that the environment brings along must stay visible.
    BestEffort([&] {
      MakeDirectories(path, 0710);
      if (ListDirectory(path).empty()) AttachMount(storage.get(), canonical(path));
    });
  }
}

}  // namespace dsec::guest
