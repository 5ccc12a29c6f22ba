// The store's side of the deduplication index: a numbered log of which packs hold which sampled
// chunks. It is only a hint. Whatever is wrong with it or missing from it costs space, never data.
#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "layerstore/backends/object_store.h"
#include "layerstore/format/pack.h"

namespace dsec {

// A chunk is known to the index by the start of its digest.
constexpr size_t kSampleSize = 8;

struct IndexedPack {
  PackId id;
  // Where its own index lies. A size of 0 withdraws the pack.
  uint32_t index_offset = 0;
  uint32_t index_size = 0;
  std::string samples;  // Back to back.

  static IndexedPack Of(const PackId& id, const PackIndex& index);
  // In one request. The index lies at the pack's end, so this also shows that all of it is there.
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

// The latest checkpoint, whose parts stand for all entries below `until`.
struct IndexHead {
  static constexpr ObjectType kType{"ih", "index head"};
  uint64_t until = 0;
  std::vector<PackId> parts;
  uint64_t samples = 0;  // In those parts.
  static void Fields(auto& self, auto& visit) { visit(self.until, self.parts, self.samples); }
};

// How far someone has read.
struct IndexCursor {
  uint64_t next = 0;
  // Of the entry before that, to tell this log from that of a store which was made anew.
  uint64_t checksum = 0;
  static void Fields(auto& self, auto& visit) { visit(self.next, self.checksum); }
};

// Safe for concurrent use.
class IndexLog {
 public:
  using Visitor = std::function<void(const IndexSegment&)>;

  explicit IndexLog(ObjectStore& store) : store_(store) {}
  ObjectStore& store() const { return store_; }

  // Adds an entry. The packs must be durable. A failure is ignored, and mended by Compact().
  void Announce(std::vector<IndexedPack> packs);
  // The same in the background, before this object ends.
  void AnnounceSoon(IndexedPack pack);

  // An absent or damaged one is empty.
  IndexHead ReadHead() const;
  // Whether the entries after `cursor` are all still there.
  bool Continues(const IndexCursor& cursor) const;
  // These visit the oldest first, and return where to go on from. Neither lists the store.
  IndexCursor ReadAll(const IndexHead& head, const Visitor& visit);
  IndexCursor ReadFrom(IndexCursor cursor, const Visitor& visit);

  // Makes `packs` the checkpoint of all entries below `until`. It deletes only entries that the
  // last checkpoint covered and that were written before `time`, so builders can go on by
  // difference.
  void Compact(const IndexHead& last, uint64_t until, std::vector<IndexedPack> packs, int64_t time);

 private:
  uint64_t FindEnd(uint64_t from) const;

  ObjectStore& store_;

  std::mutex mutex_;  // Held while announcing, so that our own threads do not race for a number.
  std::optional<uint64_t> end_;  // No entry below this is free.

  std::mutex queue_mutex_;
  std::vector<IndexedPack> queued_;
  ThreadPool announcer_{1};
};

}  // namespace dsec
