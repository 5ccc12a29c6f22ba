// Keeps the records and the directories of an engine's snapshots.
#pragma once

#include <mutex>
#include <set>

#include "base/fd.h"
#include "fs/snapshotter/snapshot.h"
#include "layerstore/backends/object_store.h"

namespace dsec {

// Every change is on disk before its function returns. A name that is taken gives an error with the
// number EEXIST. Safe for concurrent use.
class SnapshotTable {
 public:
  // Throws if another process has `directory`.
  explicit SnapshotTable(Path directory);

  Path DirectoryOf(uint64_t id) const { return directory_ / std::to_string(id); }

  // Gives the snapshot its id and times, and an empty directory. The parent must be committed. If a
  // lazy snapshot has a twin, with the same chain ID and parent, that is returned instead.
  Snapshot Add(Snapshot snapshot);
  Snapshot Get(const std::string& name) const;
  // `change` may throw, and may rename a snapshot that has no children.
  Snapshot Change(const std::string& name, const std::function<void(Snapshot&)>& change);
  // Leaves the directory to the caller. Throws if the snapshot has children.
  Snapshot Remove(const std::string& name);

  // Returns the ancestors of `snapshot`, nearest first, down to the first lazy one.
  std::vector<Snapshot> Ancestors(const Snapshot& snapshot) const;
  // `visit` must not call the table.
  void ForEach(const std::function<void(const Snapshot&)>& visit) const;
  std::vector<Snapshot> List(const std::function<bool(const Snapshot&)>& wanted) const;
  // Returns the ids of directories that have no record, such as after a kill.
  std::vector<uint64_t> Abandoned() const;

 private:
  // These require mutex_.
  const Snapshot& Find(const std::string& name) const;
  void RequireFree(const std::string& name) const;
  void Save(const Snapshot& snapshot);

  const Path directory_;
  Fd lock_;
  const std::shared_ptr<ObjectStore> records_;

  mutable std::mutex mutex_;  // Guards all below.
  std::map<std::string, Snapshot> by_name_;
  std::multiset<std::string> parents_;
  std::set<uint64_t> recorded_;  // Includes records that are damaged, whose files must be kept.
  uint64_t last_id_ = 0;
};

}  // namespace dsec
