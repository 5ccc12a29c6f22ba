// Mounts an environment as one directory tree. This is the entry point for programs that use fs/.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/units.h"
#include "fs/client/read_report.h"
#include "layerstore/core/names.h"
#include "layerstore/core/process_defaults.h"

namespace dsec {

// Maps the tree's file owners into a user namespace. Files that are written are stored with the ids
// as seen inside that namespace.
struct OwnerMapping {
  int user_namespace = -1;  // A descriptor of the namespace, whose id maps must already be written.
  uid_t root_uid = 0;       // The host ids of the namespace's root user.
  gid_t root_gid = 0;
};

constexpr const char* kUpperOnDisk = "upper";

// An environment whose names have been resolved to digests.
struct PinnedEnvironment {
  std::string names;             // The environment string, with a digest added to each name.
  std::vector<LayerRef> layers;  // Bottom first.
  ProcessDefaults defaults;
  static void Fields(auto& self, auto& visit) { visit(self.names, self.layers, self.defaults); }
};

struct MountOptions {
  Path root;  // The node's root directory.
  std::vector<std::string> stores;
  std::string environment;  // As the user wrote it.
  std::string driver = "auto";
  std::string user;  // Describes the user in status output, such as "the mount at /mnt/app".

  bool read_only = false;
  // The directory of a persistent writable layer. By default, the writable layer is temporary and
  // is removed with the mount.
  std::optional<Path> upper;
  // A detached mount that holds the temporary writable layer, in its directory kUpperOnDisk. By
  // default, that layer is under the node's root. The mount cannot be used for a second attempt.
  int disk = -1;
  // MOUNT_ATTR_NODEV and the like.
  uint64_t attributes = 0;
  std::optional<OwnerMapping> owners;
  // How long the layers stay mounted, with their page cache, after this mount ends.
  Duration linger{};

  // The command that will run, if known. It selects the trace to prefetch, and labels a recording.
  std::vector<std::string> command;
  // An environment whose profiles these layers borrow.
  std::optional<std::string> profile_from;
  // Gives the layers private mounts with their own page cache, so that every read reaches the
  // daemon and is recorded.
  bool record = false;
  // If false, no job will run on the layers, so nothing is prefetched for one.
  bool is_for_job = true;
};

// Shortens the name for the mount table, because some programs read that table with short buffers.
inline std::string SourceInMountTable(const std::string& environment) {
  return environment.substr(0, 200);
}

// What a recording added to one layer's profile.
struct PublishedProfile {
  std::string layer;
  uint64_t files = 0;
  uint64_t stored_bytes = 0;
  static void Fields(auto& self, auto& visit) { visit(self.layer, self.files, self.stored_bytes); }
};

// Requires root. Starts the node's daemon if it is not running.
//
// The tree exists for as long as it is attached anywhere or this object lives. After that, the
// daemon releases the layers and the temporary writable layer, even if this process was killed.
class EnvironmentMount {
 public:
  // Creates the tree as a detached mount. No thread is left running afterwards.
  explicit EnvironmentMount(const MountOptions& options);
  // If the tree is no longer attached anywhere, this waits until its writable layer is removed.
  ~EnvironmentMount();

  // Attaches the tree in the calling thread's mount namespace. Call it once at most.
  void AttachAt(const Path& directory);

  const ProcessDefaults& defaults() const;

  // Reports the failed and slow reads of a pid namespace. The tree must still exist.
  ReadReport CheckReads(uint64_t pid_namespace, int64_t since_unix_milliseconds) const;

  // Publishes a profile of what has been read so far. Requires MountOptions::record.
  std::vector<PublishedProfile> PublishProfile();

  // Keeps the destructor from waiting for an attached tree that will outlive this object. Returns
  // the id of the tree's lease.
  std::string Release();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dsec
