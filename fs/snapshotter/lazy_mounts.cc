#include "fs/snapshotter/lazy_mounts.h"

#include <sys/mount.h>

#include "base/files.h"
#include "base/mount.h"
#include "base/text.h"
#include "fs/client/layer_devices.h"
#include "fs/client/node_client.h"
#include "fs/client/overlay.h"

namespace dsec {
namespace {

// Written last, so it shows that the mounts are complete.
struct MountedLayers {
  static constexpr ObjectType kType{"ml", "record of a snapshot's mounts"};
  static constexpr const char* kFile = "record";
  std::string lease;
  uint64_t count = 0;
  static void Fields(auto& self, auto& visit) { visit(self.lease, self.count); }
};

// A daemon whose holder has died leaves mounts that can no longer be read.
std::optional<MountedLayers> FindWorkingMounts(const Path& place, const NodeRoot& root) {
  const std::optional<std::string> record = ReadFileIfExists(place / MountedLayers::kFile);
  if (!record) return std::nullopt;
  const auto mounted = DecodeSealed<MountedLayers>(*record);
  bool works = false;
  RetryAcrossRestarts(root, [&](NodeClient& client) {
    works = client.Call(protocol::CheckReads{mounted.lease}).has_lease;
  });
  return works ? std::optional(mounted) : std::nullopt;
}

// Removing the directory also detaches the mounts from namespaces that have copied them.
void UnmountPlace(const Path& place) {
  while (umount2(place.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0) continue;
  std::error_code absent;
  remove(place, absent);
}

MountedLayers MountLayers(const MountOptions& options, const Path& place, const Path& top) {
  UnmountPlace(place);
  const LayerDevices acquired = AcquireLayerMounts(options);
  if (!exists(top)) {
    const TemporaryDirectory draft(top.parent_path());
    WriteDirectories(draft.path(), acquired.directories);
    rename(draft.path(), top);
  }
  MakeDirectories(place);
  Cleanup undo([&] { UnmountPlace(place); });
  AttachMount(acquired.anchor.get(), place);
  MountedLayers mounted{acquired.lease};
  for (const LayerDevices::Layer& layer : acquired.layers) {
    const Path target = place / std::to_string(mounted.count++);
    MakeDirectories(target);
    AttachMount(layer.file.get(), target);
  }
  ReplaceFile(place / MountedLayers::kFile, EncodeSealed(mounted));
  undo.Cancel();
  return mounted;
}

}  // namespace

std::vector<Path> LazyMounts::Ensure(const Snapshot& lazy, const Path& directory,
                                     bool for_unpacking) {
  const Path place = PlaceIn(directory, for_unpacking);
  const Cleanup claim = changing_.Take(place);
  std::vector<Path> lower = {directory / "top"};
  std::optional<MountedLayers> mounted = FindWorkingMounts(place, NodeRoot(usual_.root));
  if (!mounted) {
    MountOptions options = usual_;
    std::vector<std::string> names;
    names.reserve(lazy.layers.size());
    for (const LayerRef& layer : lazy.layers) names.push_back(layer.ToString());
    options.environment = Join(names, ",");
    options.is_for_job = !for_unpacking;
    if (for_unpacking) options.linger = {};
    mounted = MountLayers(options, place, lower.front());
  }
  for (uint64_t i = mounted->count; i-- > 0;) lower.push_back(place / std::to_string(i));
  const std::scoped_lock lock(mutex_);
  last_used_[place] = Clock::now();
  return lower;
}

void LazyMounts::Adopt(const Path& directory) {
  const std::scoped_lock lock(mutex_);
  for (const bool for_unpacking : {false, true}) {
    if (const Path place = PlaceIn(directory, for_unpacking); exists(place))
      last_used_[place] = Clock::now();
  }
}

void LazyMounts::Release(const Path& place, Duration idle) {
  const Cleanup claim = changing_.Take(place);
  if (const std::scoped_lock lock(mutex_); last_used_.contains(place)) {
    if (Clock::now() - last_used_[place] < idle) return;
    last_used_.erase(place);
  }
  UnmountPlace(place);
}

void LazyMounts::ReleaseAllBut(const std::set<Path>& needed, Duration idle) {
  std::unique_lock lock(mutex_);
  const std::map<Path, Clock::time_point> mounted = last_used_;
  lock.unlock();
  for (const auto& [place, time] : mounted) {
    if (!needed.contains(place)) Release(place, idle);
  }
}

void LazyMounts::ReleaseAllIn(const Path& directory) {
  for (const bool for_unpacking : {false, true}) Release(PlaceIn(directory, for_unpacking), {});
}

}  // namespace dsec
