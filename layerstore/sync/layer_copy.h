// Copies a batch of layers, and their profiles, from the store FROM to the store TO.
#pragma once

#include <functional>
#include <future>
#include <string>
#include <vector>

#include "layerstore/dedup/deduplicator.h"
#include "layerstore/sync/work.h"

namespace dsec {

// Each chunk is copied once, and only if TO lacks it. The chunk lists of all the layers are held in
// memory. Use each object for one Copy().
class LayerCopier {
 public:
  // Nothing is written until `writable` is ready. `add` is called with progress, on any thread, and
  // may throw to stop the copy.
  LayerCopier(ObjectStore& from, ObjectStore& to, std::shared_future<void> writable,
              const Path& index_copies, bool dry_run,
              std::function<void(const SyncTotals& more)> add)
      : from_(from),
        to_(to),
        writable_(std::move(writable)),
        checker_(to),
        deduplicator_(checker_, index_copies),
        dry_run_(dry_run),
        report_progress_(std::move(add)) {}

  // Damage in FROM sets the `failure` of the affected layer only. Any other error throws.
  void Copy(const std::vector<LayerToCopy*>& layers);

 private:
  struct Job {
    LayerToCopy* layer = nullptr;
    bool is_in_target = false;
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
  Deduplicator deduplicator_;
  const bool dry_run_;
  const std::function<void(const SyncTotals&)> report_progress_;
};

}  // namespace dsec
