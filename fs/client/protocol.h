// The requests that programs send to a node's daemon over its control socket, and their replies.
//
// A request is a header followed by its fields. When you change a request, raise the version in its
// kType, so that a running daemon refuses it instead of misreading it. Stores are named by their
// addresses (see layerstore/core/store_address.h).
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

// Describes who has an environment mounted.
struct User {
  std::string environment;  // As the user wrote it.
  std::string description;  // Such as "the mount at /mnt/app".
  static void Fields(auto& self, auto& visit) { visit(self.environment, self.description); }
};

// Mounts an environment's layers and creates a lease on them. The lease ends with the connection,
// unless Bind is sent.
struct Acquire {
  static constexpr ObjectType kType{"aq", "request to mount", 4};

  // The reply carries a detached mount for each layer, bottom first.
  struct Reply {
    std::string lease;
    ProcessDefaults defaults;
    std::vector<Composition::Directory> directories;
    std::vector<LayerRef> layers;
    static void Fields(auto& self, auto& visit) {
      visit(self.lease, self.defaults, self.directories, self.layers);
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
  bool is_for_job = true;

  static void Fields(auto& self, auto& visit) {
    visit(self.stores, self.user, self.driver, self.upper, self.linger_milliseconds, self.command,
          self.profile_from, self.record, self.is_for_job);
  }
};

// The value of Acquire::driver that asks for each layer as one file, in its flat form.
constexpr const char* kFlatDriver = "flat";

// Carries a mount. The connection's lease then lasts until that filesystem is unmounted.
struct Bind {
  static constexpr ObjectType kType{"bi", "request to bind a lease"};
  using Reply = Nothing;
  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

// Resolves an environment's names to digests. If `project` is not empty, anything that another
// project made is refused.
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

// Asks whether reads of some layers have failed for the processes of one pid namespace, and how
// long reads have waited. Times are Unix milliseconds.
struct CheckReads {
  static constexpr ObjectType kType{"cr", "request to check for failed reads", 3};
  struct Reply {
    // False if the lease is gone, in which case its layers can never be read again.
    bool has_lease = true;
    std::optional<std::string> failure;
    // For how long any reader of these layers has waited for a store.
    int64_t waited_milliseconds = 0;
    // For how long one of their stores was failing or slow to answer.
    int64_t troubled_milliseconds = 0;
    static void Fields(auto& self, auto& visit) {
      visit(self.has_lease, self.failure, self.waited_milliseconds, self.troubled_milliseconds);
    }
    ReadReport ToReport() const {
      return {has_lease, failure, Duration(waited_milliseconds), Duration(troubled_milliseconds)};
    }
  };

  std::string lease;  // Empty if the reader has no lease at the moment, such as a paused VM.
  std::vector<LayerRef> layers;
  int64_t failures_since = 0;
  int64_t waits_since = 0;
  // Pid namespaces, as PidNamespaceOf() returns them. A readers_namespace of 0 matches any reader.
  // The daemon can tell readers apart only if it runs in the asker's namespace.
  uint64_t readers_namespace = 0;
  uint64_t askers_namespace = 0;

  static void Fields(auto& self, auto& visit) {
    visit(self.lease, self.layers, self.failures_since, self.waits_since, self.readers_namespace,
          self.askers_namespace);
  }
};

// Loads an environment for driver=fuse. ServeTree must follow on the same connection.
struct OpenTree {
  static constexpr ObjectType kType{"ot", "request to open a tree", 2};
  using Reply = Nothing;

  // Chosen at random by the client, so that a repeated request does not serve the tree twice.
  std::string id;
  User user;
  std::vector<std::string> stores;
  std::optional<std::string> profile_from;

  static void Fields(auto& self, auto& visit) {
    visit(self.id, self.user, self.stores, self.profile_from);
  }
};

// Carries the /dev/fuse descriptor of a new mount. The daemon serves the connection's tree on it.
struct ServeTree {
  static constexpr ObjectType kType{"sv", "request to serve a tree"};
  using Reply = Nothing;
  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

// If the lease's filesystem has been unmounted, the reply waits until the lease is cleaned up.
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
    std::vector<std::string> without_profile;  // The names of the layers that have no profile.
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
    // Counters are sent by name, so adding one does not change the protocol. Those of one layer or
    // store are named "layer/LAYER/COUNTER" and "store/STORE/COUNTER".
    std::map<std::string, uint64_t> counters;
    std::string cache_problem;
    std::vector<Layer> layers;
    std::vector<User> users;
    std::string metrics_problem;
    // Set if the last working program is serving because the requested one did not start.
    std::string start_problem;

    // Returns the counters of each layer, or of each store, by its name.
    std::map<std::string, std::map<std::string, uint64_t>> CountersOfEach(
        const std::string& kind) const {
      std::map<std::string, std::map<std::string, uint64_t>> each;
      for (const auto& [key, value] : counters) {
        if (!key.starts_with(kind + "/")) continue;
        const size_t end = key.rfind('/');
        each[key.substr(kind.size() + 1, end - kind.size() - 1)][key.substr(end + 1)] = value;
      }
      return each;
    }

    static void Fields(auto& self, auto& visit) {
      visit(self.pid, self.holder_pid, self.counters, self.cache_problem, self.layers, self.users,
            self.metrics_problem, self.start_problem);
    }
  };

  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

// Checks that a store answers. The request fails with the reason if it does not.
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

// Sent by a garbage collector on this machine. The daemon updates its lease in that store, and
// replies with everything that the node uses in any store.
struct RenewLeases {
  static constexpr ObjectType kType{"rn", "request to renew leases"};
  using Reply = StoreLease;
  std::string store;
  static void Fields(auto& self, auto& visit) { visit(self.store); }
};

// Stop and Restart must never change, because they are how a daemon with a different protocol is
// replaced. Each replies with a pid, and is complete when that process has ended.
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
