// Garbage collection. docs/garbage.md has the protocol, and why it is safe without a lock.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "layerstore/records/gc_protocol.h"

namespace dsec {

// How far the clocks of writers, collectors and the store may be apart.
constexpr std::chrono::hours kClockSkew(1);
// Seconds until a pack may be condemned, and then again until it may be deleted.
constexpr int64_t kPackWait = std::chrono::seconds(kLongestBuild + kClockSkew).count();

struct CollectOptions {
  // How long what a name stood for outlives it. Zero says that nobody else is writing, and skips
  // every wait.
  Duration grace = std::chrono::days(7);
  bool dry_run = false;
  // They count like those in the store.
  std::vector<StoreLease> leases;
  std::function<void(const std::string& step)> on_step = [](const std::string&) {};

  // Tests simulate the days that pass.
  std::function<int64_t()> now = UnixSeconds;
  std::function<void(Duration)> wait = [](Duration pause) { std::this_thread::sleep_for(pause); };
};

struct CollectReport {
  struct Tally {
    uint64_t count = 0;
    uint64_t bytes = 0;

    int64_t until = 0;  // For what waits: from when a run can have deleted all of it.
    void Add(uint64_t size, int64_t gone_at = 0) {
      ++count;
      bytes += size;
      until = std::max(until, gone_at);
    }
  };
  // What has no name any more, and stays because a node uses it.
  struct Spared {
    LayerRef name;
    std::string node;
    std::string user;
    int64_t until = 0;  // Unless the node renews its lease.
  };

  Tally deleted_packs;
  Tally deleted_manifests;  // Layers and environments, with the layers' metadata.
  Tally deleted_other;
  Tally condemned_packs;  // By this run or an earlier one, and not yet due.
  Tally young_packs;      // Unused, but a writer may be about to use them.
  Tally repacked_packs;   // With the bytes that were copied out of them.
  Tally folded_layers;    // With the bytes that they had a copy of their own of.
  // These two count packs that are in use, and the part of them that is not.
  Tally graced;  // Only tombstones lead to it.
  Tally dead_in_packs;
  std::vector<Spared> spared;
  uint64_t spared_bytes = 0;
  uint64_t indexed_packs = 0;
  std::vector<std::string> warnings;
};

CollectReport CollectGarbage(ObjectStore& store, const CollectOptions& options);

}  // namespace dsec
