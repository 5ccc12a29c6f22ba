#pragma once

#include <functional>
#include <future>
#include <string>
#include <vector>

#include "layerstore/dedup/deduplicator.h"
#include "layerstore/sync/work.h"

namespace dsec {

// Copies layers and their profiles, each chunk once and only if TO lacks it. It holds all their
// chunk lists in memory. Use it once.
class LayerCopier {
 public:
  // It writes nothing until `writable` is ready. `add` hears of work as it is done, on any thread.
  // It may throw, which ends the copy.
  LayerCopier(ObjectStore& from, ObjectStore& to, std::shared_future<void> writable,
              const Path& index_copies, bool dry_run,
              std::function<void(const SyncTotals& more)> add)
      : from_(from),
        to_(to),
        writable_(std::move(writable)),
        checker_(to),
        known_(checker_, index_copies),
        dry_run_(dry_run),
        add_(std::move(add)) {}

  // Damage in FROM fails that layer alone. Anything else throws.
  void Copy(const std::vector<LayerToCopy*>& layers);

 private:
  struct Job {
    LayerToCopy* layer = nullptr;
    bool is_there = false;
    std::vector<Chunk> chunks;
    Locations source;
    std::vector<size_t> to_copy;
  };

  void Examine(Job& job);
  void CheckShared(const Job& job);
  void Assign(std::vector<Job>& jobs);
  void CopyContent(const Job& job, const std::vector<size_t>& chunks, bool with_objects);
  void Commit(const Job& job);

  ObjectStore& from_;
  ObjectStore& to_;
  const std::shared_future<void> writable_;
  ChunkChecker checker_;
  Deduplicator known_;
  const bool dry_run_;
  const std::function<void(const SyncTotals&)> add_;
};

}  // namespace dsec
