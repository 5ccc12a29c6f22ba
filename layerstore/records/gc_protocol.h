// The records and time limits that let writers and garbage collectors run at the same time without
// a lock. docs/format.md has the rules.
#pragma once

#include <set>
#include <vector>

#include "base/units.h"
#include "layerstore/backends/object_store.h"
#include "layerstore/core/codec.h"
#include "layerstore/format/pack.h"

namespace dsec {

// A collector may treat any unreferenced pack that is older than this as garbage.
constexpr std::chrono::hours kLongestBuild(24);

// A writer must write its ref within this time of last reading the condemned lists. A collector
// therefore needs to condemn a manifest only briefly, and does not block builds of the same layer
// for a day.
constexpr std::chrono::minutes kLongestCommit(10);

// The manifests in a condemned list expire after this time, so that a collector that is killed does
// not block writers forever.
constexpr std::chrono::hours kManifestHold(4);

// Records that a name stopped pointing at some content, which mounts may still be reading.
struct Tombstone {
  static constexpr ObjectType kType{"ts", "tombstone"};

  int64_t time = 0;
  LayerRef name;  // Pinned to the old target.
  // The new target is recorded too. When two writers move a name at once, one target is overwritten
  // without the other writer ever seeing it.
  std::optional<Digest> successor;

  static void Fields(auto& self, auto& visit) { visit(self.time, self.name, self.successor); }
};

void WriteTombstone(ObjectStore& store, const LayerRef& name, std::optional<Digest> successor);

// How long a lease holds after its node last renewed it.
constexpr std::chrono::hours kLeaseLifetime = std::chrono::days(7);

// Records what one node's mounts and sandboxes use. A lease is stored as version 2 of a tombstone,
// so that a collector which does not know about leases refuses the store.
struct StoreLease {
  static constexpr ObjectType kType{"ts", "lease", 2};

  struct Use {
    LayerRef name;     // A layer or an environment, with its digest.
    std::string user;  // One of its users, such as "the mount at /mnt/app".
    bool operator==(const Use&) const = default;
    static void Fields(auto& self, auto& visit) { visit(self.name, self.user); }
  };

  int64_t time = 0;
  std::string node;  // The node's name, for reports.
  std::vector<Use> uses;

  static void Fields(auto& self, auto& visit) { visit(self.time, self.node, self.uses); }
};

// What a collector is about to delete.
struct CondemnedList {
  static constexpr ObjectType kType{"cd", "condemned list"};

  int64_t time = 0;
  std::vector<PackId> packs;
  std::vector<Digest> manifests;  // Of layers and environments.

  static void Fields(auto& self, auto& visit) { visit(self.time, self.packs, self.manifests); }
};

// Which of a list's packs were still garbage after the wait. It is created once, so that all
// collectors delete the same packs.
struct PackVerdict {
  static constexpr ObjectType kType{"vd", "verdict"};
  std::vector<PackId> packs;
  static void Fields(auto& self, auto& visit) { visit(self.packs); }
};

// Returns nothing if a collector has just deleted the list.
std::optional<CondemnedList> ReadCondemnedList(ObjectStore& store, const std::string& key);

// The contents of all of a store's condemned lists at the time of construction.
class Condemned {
 public:
  // Throws if any list cannot be read, since a writer then cannot know what is safe.
  explicit Condemned(ObjectStore& store);

  bool Has(const PackId& pack) const { return packs_.contains(pack); }
  bool Has(const Digest& manifest) const { return manifests_.contains(manifest); }
  // Throws kUnavailable if the lists were read more than `limit` ago.
  void CheckWithin(std::chrono::minutes limit) const;

 private:
  // This uses the wall clock, which keeps running while the machine is suspended.
  int64_t read_at_ = UnixSeconds();
  std::set<PackId> packs_;
  std::set<Digest> manifests_;
};

}  // namespace dsec
