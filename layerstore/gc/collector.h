// Garbage collection. docs/garbage.md has the protocol, and why it is safe without a lock.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "layerstore/records/gc_protocol.h"

namespace dsec {

// The largest allowed difference between the clocks of writers, collectors and the store.
constexpr std::chrono::hours kClockSkew(1);
// The seconds until a new pack may be condemned, and again until a condemned pack may be deleted.
constexpr int64_t kPackWait = std::chrono::seconds(kLongestBuild + kClockSkew).count();

struct CollectOptions {
  // How long content is kept after its name is removed. Zero promises that nobody else is writing
  // to the store, and skips every waiting period.
  Duration grace = std::chrono::days(7);
  bool dry_run = false;
  // Extra leases, which count like those in the store.
  std::vector<StoreLease> leases;
  std::function<void(const std::string& step)> on_step = [](const std::string&) {};

  // Tests replace these two to simulate the passing of days.
  std::function<int64_t()> now = UnixSeconds;
  std::function<void(Duration)> wait = [](Duration pause) { std::this_thread::sleep_for(pause); };
};

struct CollectReport {
  struct Tally {
    uint64_t count = 0;
    uint64_t bytes = 0;

    // For data that must wait, the time from which a run can have deleted it all.
    int64_t until = 0;
    void Add(uint64_t size, int64_t gone_at = 0) {
      ++count;
      bytes += size;
      until = std::max(until, gone_at);
    }
  };
  // Content that has lost its name, but is kept because a node uses it.
  struct Spared {
    LayerRef name;
    std::string node;
    std::string user;
    int64_t until = 0;  // When the node's lease expires, unless it is renewed.
  };

  Tally deleted_packs;
  Tally deleted_manifests;  // Layers and environments, with the layers' metadata.
  Tally deleted_other;
  Tally condemned_packs;  // Condemned by this run or an earlier one, and not yet due.
  Tally young_packs;      // Unused, but a writer may be about to use them.
  Tally repacked_packs;   // The bytes are those copied out of the packs.
  Tally folded_layers;    // The bytes are those of the duplicate chunks that the layers gave up.
  // These two count packs that are still kept, and the unneeded bytes inside them.
  Tally graced;  // Data that only tombstones refer to.
  Tally dead_in_packs;
  std::vector<Spared> spared;
  uint64_t spared_bytes = 0;
  uint64_t indexed_packs = 0;
  std::vector<std::string> warnings;
};

CollectReport CollectGarbage(ObjectStore& store, const CollectOptions& options);

}  // namespace dsec
