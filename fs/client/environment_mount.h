// An environment, composed into one tree. This is all that a user of fs/ needs in order to mount.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/units.h"
#include "layerstore/core/names.h"
#include "layerstore/core/process_defaults.h"

namespace dsec {

// Shows the tree's owners as a user namespace sees them. What is written is stored unshifted.
struct OwnerMapping {
  int user_namespace = -1;  // A descriptor for it, with its maps already written.
  uid_t root_uid = 0;       // What its root is outside.
  gid_t root_gid = 0;
};

constexpr const char* kUpperOnDisk = "upper";

// An environment as its names stood at one moment.
struct PinnedEnvironment {
  std::string names;             // An ENV in which each has its digest.
  std::vector<LayerRef> layers;  // Bottom first.
  ProcessDefaults defaults;
  static void Fields(auto& self, auto& visit) { visit(self.names, self.layers, self.defaults); }
};

struct MountOptions {
  Path root;  // The node's.
  std::vector<std::string> stores;
  std::string environment;  // As the user wrote it.
  std::string driver = "auto";
  std::string user;  // Who it is for, such as "the mount at /mnt/app".

  bool read_only = false;
  // A writable layer that is kept. Without it, a temporary one goes with the mount.
  std::optional<Path> upper;
  // A detached mount for the temporary one to lie on, as its directory kUpperOnDisk, in place of
  // the node's root. The mount is used up.
  int disk = -1;
  // MOUNT_ATTR_NODEV and the like.
  uint64_t attributes = 0;
  std::optional<OwnerMapping> owners;
  // How long the layers stay mounted and warm afterwards.
  Duration linger{};

  // What will run, if that is known. It picks the profile to start with, and names a recording.
  std::vector<std::string> command;
  // An environment whose profiles these layers borrow.
  std::optional<std::string> profile_from;
  // Mounts the layers apart from everyone else's, so that every read is seen and recorded.
  bool record = false;
};

// The mount table is read by many programs, and some have short buffers.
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

// Needs root. Starts the node's daemon if it is not running.
//
// The kernel keeps the tree alive for as long as it is attached anywhere or this object lives.
// After that the daemon releases the layers and the temporary writable layer, even if this
// process was killed.
class EnvironmentMount {
 public:
  // Leaves the tree mounted but attached nowhere. Leaves no thread running.
  explicit EnvironmentMount(const MountOptions& options);
  // If the tree is attached nowhere by now, this waits until its writable layer is removed.
  ~EnvironmentMount();

  // Attaches the tree in the calling thread's mount namespace. Call it once at most.
  void AttachAt(const Path& directory);

  const ProcessDefaults& defaults() const;

  // Publishes what has been read so far. Needs `record`.
  std::vector<PublishedProfile> PublishProfile();

  // For a tree that is attached and will outlive this object. Returns the daemon's name for it.
  std::string Release();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dsec
