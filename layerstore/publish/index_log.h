// The deduplication index as it is kept in the store: a numbered log of which packs hold which
// sampled chunks. The index is only a hint. A wrong or missing entry costs space, but never data.
#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "layerstore/backends/object_store.h"
#include "layerstore/format/pack.h"

namespace dsec {

// The index identifies a chunk by this many leading bytes of its digest.
constexpr size_t kSampleSize = 8;

struct IndexedPack {
  PackId id;
  // The position of the pack's own index. A size of 0 withdraws the pack from the log.
  uint32_t index_offset = 0;
  uint32_t index_size = 0;
  std::string samples;  // Digest prefixes, concatenated.

  static IndexedPack Of(const PackId& id, const PackIndex& index);
  // Reads the pack's index in one request. The index is at the end of the pack, so success also
  // shows that the pack is not truncated.
  PackIndex ReadIndex(ObjectStore& store) const;
  static void Fields(auto& self, auto& visit) {
    visit(self.id, self.index_offset, self.index_size, self.samples);
  }
};

// An entry of the log, or a part of a checkpoint.
struct IndexSegment {
  static constexpr ObjectType kType{"ix", "index segment"};
  std::vector<IndexedPack> packs;
  static void Fields(auto& self, auto& visit) { visit(self.packs); }
};

// The latest checkpoint. Its parts replace all the log entries below `until`.
struct IndexHead {
  static constexpr ObjectType kType{"ih", "index head"};
  uint64_t until = 0;
  std::vector<PackId> parts;
  uint64_t samples = 0;  // The number of samples in all parts.
  static void Fields(auto& self, auto& visit) { visit(self.until, self.parts, self.samples); }
};

// A reader's position in the log.
struct IndexCursor {
  uint64_t next = 0;
  // The checksum of the entry before `next`. It detects a store that was deleted and created again.
  uint64_t checksum = 0;
  static void Fields(auto& self, auto& visit) { visit(self.next, self.checksum); }
};

// Safe for concurrent use.
class IndexLog {
 public:
  using Visitor = std::function<void(const IndexSegment&)>;

  explicit IndexLog(ObjectStore& store) : store_(store) {}
  ObjectStore& store() const { return store_; }

  // Adds an entry for `packs`, which must be durable. A failure is ignored, since garbage
  // collection adds missing packs to the index.
  void Announce(std::vector<IndexedPack> packs);
  // Like Announce(), but in the background. It finishes before this object is destroyed.
  void AnnounceSoon(IndexedPack pack);

  // Returns an empty head if the stored one is absent or damaged.
  IndexHead ReadHead() const;
  // Whether the entries after `cursor` are all still there.
  bool Continues(const IndexCursor& cursor) const;
  // These visit the oldest segment first, and return the cursor to continue from. Neither lists the
  // store.
  IndexCursor ReadAll(const IndexHead& head, const Visitor& visit);
  IndexCursor ReadFrom(IndexCursor cursor, const Visitor& visit);

  // Writes `packs` as the checkpoint of all entries below `until`. Entries are deleted only if the
  // previous checkpoint covered them and they were written before `time`, so that builders can
  // still update their copies incrementally.
  void Compact(const IndexHead& last, uint64_t until, std::vector<IndexedPack> packs, int64_t time);

 private:
  uint64_t FindEnd(uint64_t from) const;

  ObjectStore& store_;

  std::mutex mutex_;  // Held while announcing, so that our own threads do not race for a number.
  std::optional<uint64_t> end_;  // Every entry number below this is taken.

  std::mutex queue_mutex_;
  std::vector<IndexedPack> queued_;
  ThreadPool announcer_{1};
};

}  // namespace dsec
