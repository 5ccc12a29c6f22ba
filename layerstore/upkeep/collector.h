// Garbage collection. docs/garbage.md has the protocol, and why it is safe without a lock.
#pragma once

#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "layerstore/object_store.h"

namespace dsec {

struct CollectOptions {
  // How long what a name stood for outlives it. Zero says that nobody else is writing, and skips
  // every wait.
  Duration grace = std::chrono::days(7);
  bool dry_run = false;
  std::function<void(const std::string& step)> on_step = [](const std::string&) {};

  // Tests simulate the days that pass.
  std::function<int64_t()> now = UnixSeconds;
  std::function<void(Duration)> wait = [](Duration pause) { std::this_thread::sleep_for(pause); };
};

struct CollectReport {
  struct Tally {
    uint64_t count = 0;
    uint64_t bytes = 0;

    void Add(uint64_t size) {
      ++count;
      bytes += size;
    }
  };

  Tally deleted_packs;
  Tally deleted_manifests;  // Layers and environments, with the layers' metadata.
  Tally deleted_other;
  Tally condemned_packs;  // By this run or an earlier one, and not yet due.
  Tally young_packs;      // Unused, but a writer may be about to use them.
  Tally repacked_packs;   // With the bytes that were copied out of them.
  uint64_t indexed_packs = 0;
  std::vector<std::string> warnings;
};

CollectReport CollectGarbage(ObjectStore& store, const CollectOptions& options);

}  // namespace dsec
