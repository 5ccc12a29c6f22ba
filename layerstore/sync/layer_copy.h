#pragma once

#include <functional>
#include <future>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "layerstore/dedup/deduplicator.h"
#include "layerstore/manifest.h"
#include "layerstore/profile.h"

namespace dsec {

struct SyncTotals {
  uint64_t layers = 0;  // That were copied.
  uint64_t chunks = 0;
  uint64_t chunk_bytes = 0;
  uint64_t profile_bytes = 0;
  // The stored bytes of those layers' chunks that did not have to be copied.
  uint64_t spared_bytes = 0;

  void operator+=(const SyncTotals& more) {
    layers += more.layers;
    chunks += more.chunks;
    chunk_bytes += more.chunk_bytes;
    profile_bytes += more.profile_bytes;
    spared_bytes += more.spared_bytes;
  }
};

struct LayerToCopy {
  std::vector<LayerRef> names;  // Pinned. Each may have a profile.
  Manifest manifest;
  std::string failure;  // Why FROM could not give it.

  const Digest& digest() const { return *names.front().digest(); }
};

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
        known_(to, index_copies),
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
  void Assign(std::vector<Job>& jobs);
  void CopyContent(const Job& job, const std::vector<size_t>& chunks, bool with_objects);
  void Commit(const Job& job);
  void CopyProfiles(const LayerToCopy& layer);
  void CopyProfile(const std::string& key);
  bool CopyProfilePack(const Trace& trace);

  ObjectStore& from_;
  ObjectStore& to_;
  const std::shared_future<void> writable_;
  Deduplicator known_;
  const bool dry_run_;
  const std::function<void(const SyncTotals&)> add_;

  // Layers of one name share a profile, and profiles share packs.
  std::mutex profiles_mutex_;
  std::set<std::string> profiles_;
  std::map<PackId, std::shared_future<bool>> profile_packs_;
};

}  // namespace dsec
