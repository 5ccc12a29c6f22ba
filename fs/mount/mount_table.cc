#include "fs/mount/mount_table.h"

#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "fs/log/log.h"
#include "fs/mount/erofs_mount.h"

namespace dsec {
namespace {

// A new worker does not know the linger time of an idle mount, and uses this one.
constexpr Duration kLingerAfterRestart = std::chrono::seconds(30);

// Temporary credentials produce a new store address every hour, so the list needs a limit.
constexpr size_t kMaxRecordedStores = 16;

// Random, so that no number is ever used twice and no counter has to outlive the worker.
uint64_t NewInodeNumber() { return std::stoull(RandomHex(7), nullptr, 16) + 2; }

// Moves `first` to the front of `stores`, and returns whether `stores` changed. The other stores
// are kept for the next worker, since an earlier user's store may be the only one that has the
// layer.
bool PutFirst(std::vector<std::string> first, std::vector<std::string>& stores) {
  for (const std::string& store : stores) {
    if (std::ranges::count(first, store) == 0 && first.size() < kMaxRecordedStores)
      first.push_back(store);
  }
  return std::exchange(stores, first) != first;
}

}  // namespace

MountTable::MountTable(NodeRoot root, LayerTable& layers, DeviceFiles& fuse)
    : root_(std::move(root)), layers_(layers), fuse_(fuse) {
  for (const std::string& name : ListDirectory(root_.mounts())) {
    const uint64_t id = ParseCount(name, 2, UINT64_MAX);
    const std::optional<std::string> record = ReadFileIfExists(root_.mount_records() / name);
    if (!record) {
      // The previous worker ended while mounting or unmounting this layer. Unmount it in the
      // background, since that may wait for reads, which are not being served yet.
      layers_.background().Run([this, id] { Unmount(id); });
      continue;
    }
    const auto request = DecodeSealed<Request>(*record);
    entries_[id] = {request, NewDevice(request, layers_.Open(request.name, request.stores)), 0,
                    Clock::now() + kLingerAfterRestart, /*inherited=*/true};
    by_layer_.emplace(&entries_[id].device->layer(), id);
    fuse_.Add(id, entries_[id].device);
  }
}

MountTable::Use MountTable::Acquire(const Request& request, const std::shared_ptr<Layer>& layer,
                                    Duration linger) {
  std::unique_lock lock(mutex_);
  mounted_.wait(lock, [&] { return !mounting_.contains(layer.get()); });
  if (const std::optional<uint64_t> id = FindShared(request, *layer)) {
    Request& recorded = entries_.at(*id).request;
    if (PutFirst(request.stores, recorded.stores)) Record(*id, recorded);
    return UseOf(*id, linger);
  }

  mounting_.insert(layer.get());
  const Cleanup wake_others([&] {
    if (!lock) lock.lock();
    mounting_.erase(layer.get());
    mounted_.notify_all();
  });
  lock.unlock();
  const uint64_t id = NewInodeNumber();
  Entry entry{request, NewDevice(request, layer)};
  Cleanup undo([&] { Unmount(id); });
  entry.request.driver = Mount(id, entry);
  Record(id, entry.request);
  undo.Cancel();
  Log(Severity::kInfo, "layer_mounted",
      {{"layer", request.name.ToString()}, {"driver", entry.request.driver}});

  lock.lock();
  entries_[id] = std::move(entry);
  by_layer_.emplace(layer.get(), id);
  return UseOf(id, linger);
}

std::optional<uint64_t> MountTable::FindShared(const Request& request, const Layer& layer) const {
  if (!request.shared) return std::nullopt;
  for (auto [next, end] = by_layer_.equal_range(&layer); next != end; ++next) {
    const Request& mounted = entries_.at(next->second).request;
    const bool needs_same_driver = request.flat() || request.driver == "loop";
    if (mounted.shared && (needs_same_driver ? request.driver == mounted.driver : !mounted.flat()))
      return next->second;
  }
  return std::nullopt;
}

std::string MountTable::Mount(uint64_t id, const Entry& entry) {
  const Path device = root_.devices() / std::to_string(id);
  const Path target = root_.mounts() / std::to_string(id);
  fuse_.Add(id, entry.device);
  try {
    if (entry.request.flat()) {
      MountFlatFile(device, target);
      return entry.request.driver;
    }
    MakeDirectories(target);
    Layer& layer = entry.device->layer();
    return MountErofs(layer.files().metadata_path(), layer.TakeMetadataLoop(), device, target,
                      entry.request.driver);
  } catch (const Error& error) {
    throw error.Within(entry.request.name.Label());
  }
}

void MountTable::Record(uint64_t id, const Request& request) const {
  ReplaceFile(root_.mount_records() / std::to_string(id), EncodeSealed(request), 0600);
}

MountTable::Use MountTable::Reacquire(uint64_t id, Duration linger) {
  const std::scoped_lock lock(mutex_);
  if (!entries_.contains(id)) Fail("the layer's mount {} is gone", id);
  // The mount has a user, whose linger time replaces kLingerAfterRestart.
  entries_[id].keep_until = {};
  return UseOf(id, linger);
}

std::shared_ptr<LayerDevice> MountTable::NewDevice(const Request& request,
                                                   std::shared_ptr<Layer> layer) {
  return layers_.NewDevice(std::move(layer),
                           request.flat() ? LayerDevice::Form::kFlat : LayerDevice::Form::kData);
}

MountTable::Use MountTable::UseOf(uint64_t id, Duration linger) {
  Entry& entry = entries_.at(id);
  ++entry.users;
  return {id, root_.mounts() / std::to_string(id), entry.device, entry.inherited,
          Cleanup([this, &entry, linger] {
            const std::scoped_lock lock(mutex_);
            --entry.users;
            if (entry.request.shared)
              entry.keep_until = std::max(entry.keep_until, Clock::now() + linger);
          })};
}

void MountTable::ReleaseIdle(bool now) {
  std::vector<std::pair<uint64_t, Entry>> idle;
  std::unique_lock lock(mutex_);
  const Clock::time_point time = Clock::now();
  std::erase_if(entries_, [&](const auto& item) {
    if (item.second.users > 0 || (!now && item.second.keep_until > time)) return false;
    auto listed = by_layer_.lower_bound(&item.second.device->layer());
    while (listed->second != item.first) ++listed;
    by_layer_.erase(listed);
    idle.emplace_back(item);
    return true;
  });
  lock.unlock();
  // Unmount without the lock. Dropping a layer's pages takes a while, and must not block other
  // mounts.
  for (const auto& [id, entry] : idle) {
    Unmount(id);
    Log(Severity::kInfo, "layer_released", {{"layer", entry.request.name.ToString()}});
  }
}

void MountTable::Unmount(uint64_t id) {
  const Path target = root_.mounts() / std::to_string(id);
  unlink((root_.mount_records() / target.filename()).c_str());
  UnmountLayer(target);
  fuse_.Remove(id);
}

std::vector<protocol::Status::Layer> MountTable::List() const {
  std::vector<protocol::Status::Layer> layers;
  const std::scoped_lock lock(mutex_);
  layers.reserve(entries_.size());
  for (const auto& [id, entry] : entries_) {
    layers.push_back({entry.request.name, entry.request.driver, root_.mounts() / std::to_string(id),
                      entry.users});
  }
  std::ranges::sort(layers, {}, [](const auto& layer) { return layer.name.ToString(); });
  return layers;
}

}  // namespace dsec
