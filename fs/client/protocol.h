// What programs say to a node's daemon over its control socket. A request is its header and its
// fields; one that changes gets a new version, so an older daemon refuses it by name. Stores go by
// their addresses.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fs/client/environment_mount.h"
#include "layerstore/core/codec.h"
#include "layerstore/core/process_defaults.h"
#include "layerstore/format/merge.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec::protocol {

struct Response {
  bool failed = false;
  int error_kind = 0;
  std::string body;  // The reply's fields, or the error's text.
  static void Fields(auto& self, auto& visit) { visit(self.failed, self.error_kind, self.body); }
};

struct Nothing {
  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

// Who has an environment mounted.
struct User {
  std::string environment;  // As they wrote it.
  std::string description;  // Such as "the mount at /mnt/app".
  static void Fields(auto& self, auto& visit) { visit(self.environment, self.description); }
};

// Mounts an environment's layers. The lease lasts as long as the connection, unless it is bound.
struct Acquire {
  static constexpr ObjectType kType{"aq", "request to mount", 2};

  // Comes with a detached mount for each layer, bottom first.
  struct Reply {
    std::string lease;
    ProcessDefaults defaults;
    std::vector<Composition::Directory> directories;
    static void Fields(auto& self, auto& visit) {
      visit(self.lease, self.defaults, self.directories);
    }
  };

  std::vector<std::string> stores;
  User user;
  std::string driver;
  std::optional<std::string> upper;
  int64_t linger_milliseconds = 0;
  std::vector<std::string> command;
  std::optional<std::string> profile_from;
  bool record = false;

  static void Fields(auto& self, auto& visit) {
    visit(self.stores, self.user, self.driver, self.upper, self.linger_milliseconds, self.command,
          self.profile_from, self.record);
  }
};

// In place of a driver: the layer is shown as one file, in its flat form.
constexpr const char* kFlatDriver = "flat";

// An Acquire with kFlatDriver, which an older daemon would take for a way to mount.
struct AcquireFlat : Acquire {
  static constexpr ObjectType kType{"af", "request for layers as files", 2};
};

// Comes with a mount. The connection's lease then lasts as long as that filesystem does.
struct Bind {
  static constexpr ObjectType kType{"bi", "request to bind a lease"};
  using Reply = Nothing;
  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

// Says what an environment's names stand for now. Refuses those that a project other than `project`
// made, unless that is empty.
struct Pin {
  static constexpr ObjectType kType{"pn", "request to pin an environment", 2};
  using Reply = PinnedEnvironment;
  std::vector<std::string> stores;
  std::string environment;
  std::string project;
  static void Fields(auto& self, auto& visit) {
    visit(self.stores, self.environment, self.project);
  }
};

// Says what the reads of some layers have cost the processes of one pid namespace. Times are Unix
// milliseconds.
struct CheckReads {
  static constexpr ObjectType kType{"cr", "request to check for failed reads", 2};
  struct Reply {
    // If not, its layers can never be read again.
    bool has_lease = true;
    std::optional<std::string> failure;
    // For how long any reader of these layers has waited for a store.
    int64_t waited_milliseconds = 0;
    static void Fields(auto& self, auto& visit) {
      visit(self.has_lease, self.failure, self.waited_milliseconds);
    }
  };

  std::string lease;  // Empty for a reader that holds none now, such as a paused VM.
  std::vector<LayerRef> layers;
  int64_t failures_since = 0;
  int64_t waits_since = 0;
  // As PidNamespaceOf() gives them, and 0 for any reader. The daemon tells readers apart only if it
  // is in the asker's namespace.
  uint64_t readers_namespace = 0;
  uint64_t askers_namespace = 0;

  static void Fields(auto& self, auto& visit) {
    visit(self.lease, self.layers, self.failures_since, self.waits_since, self.readers_namespace,
          self.askers_namespace);
  }
};

// Readies an environment for driver=fuse.
struct OpenTree {
  static constexpr ObjectType kType{"ot", "request to open a tree", 2};
  using Reply = Nothing;

  std::string id;  // Random, so that a repeated request serves nothing twice.
  User user;
  std::vector<std::string> stores;
  std::optional<std::string> profile_from;

  static void Fields(auto& self, auto& visit) {
    visit(self.id, self.user, self.stores, self.profile_from);
  }
};

// Comes with the /dev/fuse of a new mount, on which the connection's tree is then served.
struct ServeTree {
  static constexpr ObjectType kType{"sv", "request to serve a tree"};
  using Reply = Nothing;
  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

// If the lease's filesystem is gone, replies once all that it left has been removed.
struct AwaitRelease {
  static constexpr ObjectType kType{"rl", "request to release a lease"};
  using Reply = Nothing;
  std::string lease;
  static void Fields(auto& self, auto& visit) { visit(self.lease); }
};

// Publishes what has been read through a lease that was acquired with `record`.
struct PublishProfile {
  static constexpr ObjectType kType{"pp", "request to publish a profile"};
  using Reply = std::vector<PublishedProfile>;
  std::string lease;
  static void Fields(auto& self, auto& visit) { visit(self.lease); }
};

struct Prefetch {
  static constexpr ObjectType kType{"pf", "request to prefetch", 2};

  struct Reply {
    std::vector<std::string> without_profile;  // Layers.
    static void Fields(auto& self, auto& visit) { visit(self.without_profile); }
  };

  std::vector<std::string> stores;
  std::string environment;
  bool only_profile = false;
  std::optional<std::string> profile_from;

  static void Fields(auto& self, auto& visit) {
    visit(self.stores, self.environment, self.only_profile, self.profile_from);
  }
};

struct Status {
  static constexpr ObjectType kType{"su", "request for the status"};

  struct Layer {
    LayerRef name;
    std::string driver;
    std::string path;
    uint64_t users = 0;
    static void Fields(auto& self, auto& visit) {
      visit(self.name, self.driver, self.path, self.users);
    }
  };

  struct Reply {
    int64_t pid = 0;
    int64_t holder_pid = 0;
    // By name, so that a newer daemon can add some.
    std::map<std::string, uint64_t> counters;
    std::string cache_problem;
    std::vector<Layer> layers;
    std::vector<User> users;
    std::string metrics_problem;
    std::string start_problem;  // Why an earlier program serves, and not the wanted one.
    static void Fields(auto& self, auto& visit) {
      visit(self.pid, self.holder_pid, self.counters, self.cache_problem, self.layers, self.users,
            self.metrics_problem, self.start_problem);
    }
  };

  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

// Says what is wrong with a store, if anything.
struct ProbeStore {
  static constexpr ObjectType kType{"ps", "request to probe a store", 2};
  struct Reply {
    std::string name;
    bool exists = false;
    bool writable = false;
    static void Fields(auto& self, auto& visit) { visit(self.name, self.exists, self.writable); }
  };
  std::string store;
  static void Fields(auto& self, auto& visit) { visit(self.store); }
};

// From a collector on this machine. Brings the node's lease in that store up to date, and replies
// with all that the node uses, whatever its stores.
struct RenewLeases {
  static constexpr ObjectType kType{"rn", "request to renew leases"};
  using Reply = StoreLease;
  std::string store;
  static void Fields(auto& self, auto& visit) { visit(self.store); }
};

// These two must never change: they are how a daemon is replaced by one that speaks differently.
// Both reply with the process whose end completes them.
struct Stop {
  static constexpr ObjectType kType{"sp", "request to stop"};
  using Reply = int64_t;
  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

struct Restart {
  static constexpr ObjectType kType{"rs", "request to restart"};
  using Reply = int64_t;
  std::vector<std::string> worker_command;
  static void Fields(auto& self, auto& visit) { visit(self.worker_command); }
};

}  // namespace dsec::protocol
