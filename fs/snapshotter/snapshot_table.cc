#include "fs/snapshotter/snapshot_table.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/files.h"
#include "fs/log/log.h"

namespace dsec {
namespace {

constexpr const char* kRecords = "records";

std::vector<uint64_t> NumberedEntries(const Path& directory) {
  std::vector<uint64_t> numbers;
  for (const std::string& name : ListDirectory(directory)) {
    BestEffort([&] { numbers.push_back(ParseCount(name, 1, UINT64_MAX)); });
  }
  return numbers;
}

}  // namespace

SnapshotTable::SnapshotTable(Path directory)
    : directory_(std::move(directory)), records_(OpenDirectoryStore(directory_ / kRecords)) {
  MakeDirectories(directory_, 0700);
  MakeDirectories(directory_ / kRecords);
  lock_ = Open(directory_, O_RDONLY | O_DIRECTORY);
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) {
    Fail("another dsec-snapshotter has {}; stop it, or choose another --root", directory_.native());
  }
  for (const uint64_t id : NumberedEntries(directory_)) last_id_ = std::max(last_id_, id);
  for (const uint64_t id : NumberedEntries(directory_ / kRecords)) {
    recorded_.insert(id);
    last_id_ = std::max(last_id_, id);
    try {
      const auto snapshot = DecodeSealed<Snapshot>(records_->Get(std::to_string(id)));
      parents_.insert(snapshot.parent);
      by_name_[snapshot.name] = snapshot;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kDamaged) throw;
      Log(Severity::kError, "snapshot_damaged",
          {{"kept", DirectoryOf(id).native()}, {"error", error.what()}});
    }
  }
}

const Snapshot& SnapshotTable::Find(const std::string& name) const {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) Fail(ErrorKind::kNotFound, "there is no snapshot {}", name);
  return found->second;
}

void SnapshotTable::RequireFree(const std::string& name) const {
  if (by_name_.contains(name))
    throw Error(ErrorKind::kConflict, "there is already a snapshot " + name, EEXIST);
}

void SnapshotTable::Save(const Snapshot& snapshot) {
  records_->Put(std::to_string(snapshot.id), EncodeSealed(snapshot));
  by_name_[snapshot.name] = snapshot;
}

Snapshot SnapshotTable::Add(Snapshot snapshot) {
  const std::scoped_lock lock(mutex_);
  RequireFree(snapshot.name);
  if (!snapshot.parent.empty() && Find(snapshot.parent).kind != Snapshot::kCommitted) {
    Fail(ErrorKind::kUsage, "the parent {} is not committed", snapshot.parent);
  }
  for (auto other = by_name_.begin(); snapshot.is_lazy() && other != by_name_.end(); ++other) {
    const Snapshot& twin = other->second;
    const auto chain = twin.labels.find(kChainLabel);
    if (twin.is_lazy() && twin.parent == snapshot.parent && chain != twin.labels.end() &&
        chain->second == snapshot.labels[kChainLabel])
      return twin;
  }
  snapshot.id = ++last_id_;
  snapshot.created = snapshot.updated = UnixMilliseconds();
  for (const char* name : {"fs", "work"}) MakeDirectories(DirectoryOf(snapshot.id) / name, 0755);
  Save(snapshot);
  recorded_.insert(snapshot.id);
  parents_.insert(snapshot.parent);
  return snapshot;
}

Snapshot SnapshotTable::Get(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  return Find(name);
}

Snapshot SnapshotTable::Change(const std::string& name,
                               const std::function<void(Snapshot&)>& change) {
  const std::scoped_lock lock(mutex_);
  Snapshot snapshot = Find(name);
  change(snapshot);
  snapshot.updated = UnixMilliseconds();
  if (snapshot.name != name) RequireFree(snapshot.name);
  Save(snapshot);
  if (snapshot.name != name) by_name_.erase(name);
  return snapshot;
}

Snapshot SnapshotTable::Remove(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  Snapshot snapshot = Find(name);
  if (parents_.contains(name)) Fail(ErrorKind::kConflict, "snapshot {} has children", name);
  records_->Delete(std::to_string(snapshot.id));
  recorded_.erase(snapshot.id);
  parents_.erase(parents_.find(snapshot.parent));
  by_name_.erase(name);
  return snapshot;
}

std::vector<Snapshot> SnapshotTable::Ancestors(const Snapshot& snapshot) const {
  const std::scoped_lock lock(mutex_);
  std::vector<Snapshot> ancestors;
  for (const Snapshot* last = &snapshot; !last->is_lazy() && !last->parent.empty();) {
    ancestors.push_back(*(last = &Find(last->parent)));
  }
  return ancestors;
}

void SnapshotTable::ForEach(const std::function<void(const Snapshot&)>& visit) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, snapshot] : by_name_) visit(snapshot);
}

std::vector<Snapshot> SnapshotTable::List(
    const std::function<bool(const Snapshot&)>& wanted) const {
  std::vector<Snapshot> found;
  ForEach([&](const Snapshot& snapshot) {
    if (wanted(snapshot)) found.push_back(snapshot);
  });
  return found;
}

std::vector<uint64_t> SnapshotTable::Abandoned() const {
  const std::scoped_lock lock(mutex_);
  std::vector<uint64_t> ids = NumberedEntries(directory_);
  std::erase_if(ids, [this](uint64_t id) { return recorded_.contains(id); });
  return ids;
}

}  // namespace dsec
