#include "fs/mount/lease_table.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <set>

#include "base/files.h"
#include "base/text.h"
#include "fs/client/overlay.h"
#include "fs/log/log.h"
#include "layerstore/core/little_endian.h"

namespace dsec {
namespace {

void RemoveOrLog(const Path& tree) {
  try {
    RemoveTree(tree);
  } catch (const Error& error) {
    Log(Severity::kError, "removal_failed", {{"error", error.what()}});
  }
}

std::set<int> LiveWatches(int watches) {
  constexpr std::string_view kPrefix = "inotify wd:";
  std::set<int> live;
  const std::string listing = ReadFile(fmt::format("/proc/self/fdinfo/{}", watches));
  for (const std::string_view line : Split(listing, '\n')) {
    if (line.starts_with(kPrefix)) {
      live.insert(std::stoi(std::string(line.substr(kPrefix.size())), nullptr, 16));
    }
  }
  return live;
}

}  // namespace

LeaseTable::LeaseTable(NodeRoot root, int watches, MountTable& mounts, ThreadPool& background)
    : root_(std::move(root)), watches_(watches), mounts_(mounts), background_(background) {
  const std::scoped_lock lock(mutex_);
  for (const std::string& id : ListDirectory(root_.lease_records())) {
    if (id.starts_with('.')) continue;
    const auto lease = leases_[id] = std::make_shared<Lease>();
    lease->record = DecodeSealed<Record>(ReadFile(root_.lease_records() / id));
    for (const uint64_t mount : lease->record.mounts) {
      lease->uses.push_back(mounts_.Reacquire(mount, Duration(lease->record.linger_milliseconds)));
    }
    by_watch_[lease->record.watch] = id;
  }
  EndUnwatched();
}

void LeaseTable::RemoveAbandoned() {
  for (const std::string& id : ListDirectory(root_.scratch())) {
    if (const std::scoped_lock lock(mutex_); leases_.contains(id)) continue;
    const Path tree = root_.scratch() / id;
    BestEffort([&] {
      // An overlay stays mounted when the holder is killed. Its layers can no longer be read, but
      // the files written to it must be kept.
      const Path upper = WritableLayerOf(tree);
      if (IsWritableLayerInUse(upper, tree) == false) {
        RemoveOrLog(WorkDirectoryFor(upper, id));
        return RemoveOrLog(tree);
      }
      Log(Severity::kWarning, "writable_layer_kept",
          {{"path", tree.native()},
           {"reason", "it is kept for a mount that an earlier dsecfsd served"}});
    });
  }
}

std::string LeaseTable::Add(Record record, std::vector<MountTable::Use> uses) {
  if (record.upper) ReadEvents();
  const std::scoped_lock lock(mutex_);
  // Overlayfs would let two mounts share a writable layer, and would then lose writes.
  for (auto other = leases_.begin(); record.upper && other != leases_.end(); ++other) {
    if (!other->second->over && other->second->record.upper == record.upper) {
      Fail("{} is the writable layer of a mount of {}; unmount that, or choose another",
           *record.upper, other->second->record.user.environment);
    }
  }
  for (const MountTable::Use& use : uses) record.mounts.push_back(use.id);
  std::string id = RandomHex(8);
  const auto lease = leases_[id] = std::make_shared<Lease>();
  lease->record = std::move(record);
  lease->uses = std::move(uses);
  return id;
}

void LeaseTable::Bind(const std::string& id, int mount) {
  const std::scoped_lock lock(mutex_);
  Record& record = leases_.at(id)->record;
  // A filesystem's root cannot be deleted, so this watch reports nothing until the filesystem is
  // gone.
  const int watch = inotify_add_watch(watches_, PathOfFd(mount).c_str(), IN_DELETE_SELF);
  if (watch < 0 && errno == ENOSPC)
    Fail("inotify has no watch left; raise fs.inotify.max_user_watches");
  record.watch = Check(watch, "cannot watch the mount");
  by_watch_[watch] = id;
  ReplaceFile(root_.lease_records() / id, EncodeSealed(record));
}

bool LeaseTable::Has(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  return leases_.contains(id);
}

void LeaseTable::EndIfUnused(const std::string& id) {
  ReadEvents();
  std::unique_lock lock(mutex_);
  const auto found = leases_.find(id);
  if (found == leases_.end()) return;
  const std::shared_ptr<Lease> lease = found->second;
  lease->over = lease->over || lease->record.watch < 0;
  if (!lease->over) return;
  lock.unlock();
  Clean(id, *lease);
}

void LeaseTable::ReadEvents() {
  const std::scoped_lock lock(mutex_);
  char events[4096];
  for (ssize_t size = 0; (size = read(watches_, events, sizeof events)) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto event = Load<inotify_event>(events + at);
      at += static_cast<ssize_t>(sizeof event + event.len);
      if ((event.mask & IN_Q_OVERFLOW) != 0) EndUnwatched();
      if (const auto ended = by_watch_.extract(event.wd)) EndInBackground(ended.mapped());
    }
  }
}

void LeaseTable::EndUnwatched() {
  const std::set<int> live = LiveWatches(watches_);
  std::erase_if(by_watch_, [&](const auto& entry) {
    if (!live.contains(entry.first)) EndInBackground(entry.second);
    return !live.contains(entry.first);
  });
}

void LeaseTable::EndInBackground(const std::string& id) {
  const std::shared_ptr<Lease> lease = leases_.at(id);
  lease->over = true;
  background_.Run([this, id, lease] { Clean(id, *lease); });
}

void LeaseTable::Clean(const std::string& id, Lease& lease) {
  std::call_once(lease.cleaned, [&] {
    if (lease.record.upper) RemoveOrLog(WorkDirectoryFor(*lease.record.upper, id));
    unlink((root_.lease_records() / id).c_str());
    lease.uses.clear();
    mounts_.ReleaseIdle();
    RemoveOrLog(root_.scratch() / id);
    const std::scoped_lock lock(mutex_);
    leases_.erase(id);
  });
}

std::vector<protocol::User> LeaseTable::List() {
  ReadEvents();
  std::vector<protocol::User> users;
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, lease] : leases_) {
    if (!lease->over) users.push_back(lease->record.user);
  }
  return users;
}

std::vector<StoreLease::Use> LeaseTable::LayersInUse() {
  ReadEvents();
  std::vector<StoreLease::Use> uses;
  std::set<const Layer*> seen;
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, lease] : leases_) {
    if (lease->over) continue;
    for (const MountTable::Use& use : lease->uses) {
      const Layer& layer = use.device->layer();
      if (seen.insert(&layer).second)
        uses.push_back({layer.name(), lease->record.user.description});
    }
  }
  return uses;
}

void LeaseTable::AwaitEnded() {
  ReadEvents();
  std::unique_lock lock(mutex_);
  auto ended = leases_;
  std::erase_if(ended, [](const auto& entry) { return !entry.second->over; });
  lock.unlock();
  for (const auto& [id, lease] : ended) Clean(id, *lease);
}

}  // namespace dsec
