// What every writer owes a garbage collector, which may be running beside it with no lock between
// them. docs/format.md has the rules.
#pragma once

#include <set>
#include <vector>

#include "base/units.h"
#include "layerstore/backends/object_store.h"
#include "layerstore/core/codec.h"
#include "layerstore/format/pack.h"

namespace dsec {

// A collector may take any unreferenced pack older than this for garbage.
constexpr std::chrono::hours kLongestBuild(24);

// A writer's ref follows its last look at the condemned lists within this long. So a collector need
// list a manifest only briefly, and does not keep builders of that same layer out for a day.
constexpr std::chrono::minutes kLongestCommit(10);

// A list's manifests count for this long, so that a collector that is killed blocks nobody for
// ever.
constexpr std::chrono::hours kManifestHold(4);

// Says that a name stopped pointing at something, which mounts may still be reading.
struct Tombstone {
  static constexpr ObjectType kType{"ts", "tombstone"};

  int64_t time = 0;
  LayerRef name;  // Pinned to the old target.
  // The new target too: of two writers that move a name at once, one never sees the other's.
  std::optional<Digest> successor;

  static void Fields(auto& self, auto& visit) { visit(self.time, self.name, self.successor); }
};

void WriteTombstone(ObjectStore& store, const LayerRef& name, std::optional<Digest> successor);

// How long a lease holds after its node last renewed it.
constexpr std::chrono::hours kLeaseLifetime = std::chrono::days(7);

// What one node's mounts and sandboxes use. It lies among the tombstones as their second version,
// so that a collector which knows no leases refuses the store.
struct StoreLease {
  static constexpr ObjectType kType{"ts", "lease", 2};

  struct Use {
    LayerRef name;     // Of a layer or an environment, and pinned.
    std::string user;  // One of them, such as "the mount at /mnt/app".
    bool operator==(const Use&) const = default;
    static void Fields(auto& self, auto& visit) { visit(self.name, self.user); }
  };

  int64_t time = 0;
  std::string node;  // For people.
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

// Nothing if its collector has just finished.
std::optional<CondemnedList> ReadCondemnedList(ObjectStore& store, const std::string& key);

// All of a store's condemned lists, as they were when it was made.
class Condemned {
 public:
  // Throws if any list cannot be read, since a writer then cannot know what is safe.
  explicit Condemned(ObjectStore& store);

  bool Has(const PackId& pack) const { return packs_.contains(pack); }
  bool Has(const Digest& manifest) const { return manifests_.contains(manifest); }
  // Throws kUnavailable if it was read longer ago than that.
  void CheckWithin(std::chrono::minutes limit) const;

 private:
  // By the wall clock, which goes on while a machine sleeps.
  int64_t read_at_ = UnixSeconds();
  std::set<PackId> packs_;
  std::set<Digest> manifests_;
};

}  // namespace dsec
