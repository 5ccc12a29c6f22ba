// A container engine's snapshots, with the calls of containerd's snapshotter interface.
//
// Most snapshots are directories that the engine stacks with overlayfs, as with its own
// snapshotter. A **lazy** snapshot is made when the engine is about to pull a layer whose chain ID
// a store has:
//
//   snapshotter.Prepare("pull-1", "", {{kChainLabel, id}});  // Throws EEXIST: nothing to download.
//   snapshotter.List(id);                                    // The engine finds "pull-1",
//   committed. snapshotter.Prepare("container", "pull-1", {});          // Only now are the layers
//   mounted.
#pragma once

#include <memory>
#include <optional>

#include "fs/client/environment_mount.h"
#include "fs/snapshotter/snapshot.h"

namespace dsec {

// What the engine must mount to see a snapshot.
struct SnapshotMount {
  std::string type;
  std::string source;
  std::vector<std::string> options;
};

struct SnapshotUsage {
  int64_t bytes = 0;
  int64_t inodes = 0;
};

// An error with the number EEXIST means "already exists" to the engine. Safe for concurrent use.
class Snapshotter {
 public:
  // Uses the `root`, `stores`, `driver` and `linger` of `usual`. It must run in the engine's mount
  // namespace.
  explicit Snapshotter(MountOptions usual);
  // Leaves mounted what containers need.
  ~Snapshotter();

  SnapshotMount Prepare(const std::string& key, const std::string& parent, const Labels& labels);
  SnapshotMount View(const std::string& key, const std::string& parent, const Labels& labels);
  SnapshotMount Mounts(const std::string& key);
  void Commit(const std::string& name, const std::string& key, const Labels& labels);
  void Remove(const std::string& key);
  Snapshot Stat(const std::string& key) const;
  // Each of `fields` is "labels" or "labels.NAME". With none, all labels are replaced.
  Snapshot Update(const std::string& key, const Labels& labels,
                  const std::vector<std::string>& fields);
  // With `chain`, returns only the lazy snapshots that have that chain ID.
  std::vector<Snapshot> List(const std::optional<std::string>& chain) const;
  SnapshotUsage Usage(const std::string& key) const;
  // Deletes the files of removed snapshots.
  void CleanUp();

  // Call this every second or so. It unmounts what no container needs.
  void DoHousekeeping();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dsec
