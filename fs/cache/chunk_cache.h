// The node's disk cache of chunks. NodeCache puts a memory cache in front of it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <thread>
#include <unordered_set>

#include <functional>
#include "base/fd.h"
#include "layerstore/core/digest.h"

namespace rocksdb {
class DB;
class Status;
}  // namespace rocksdb

namespace dsec {

// Keeps a bounded amount of chunks in their stored (compressed) form. Safe for concurrent use. Any
// entry may vanish at any time, and disk errors make no call fail, because the chunk can always be
// fetched again.
class ChunkCache {
 public:
  // Opens or creates the cache in `directory`. A damaged cache is discarded, not repaired.
  ChunkCache(Path directory, uint64_t capacity);
  ~ChunkCache();

  // Receives a chunk's stored bytes, and whether they were verified before they were inserted. It
  // returns false if they turn out to be damaged, and the entry is then removed.
  using Reader = std::function<bool(std::string_view stored, bool verified)>;
  // Returns false if the chunk is absent, has another plain size, or is damaged.
  bool Read(const Digest& digest, uint32_t size, const Reader& reader);
  // These two do not read the chunk, and do not count as a use for eviction.
  bool Contains(const Digest& digest) { return MarkOf(digest).has_value(); }
  bool ContainsVerified(const Digest& digest) { return MarkOf(digest) == ""; }
  // `verified` says whether the chunk is known to match `digest`.
  void Insert(const Digest& digest, uint32_t size, std::string_view stored, bool verified);

  // Writes buffered entries to disk, so that they outlive the process. The cache also flushes when
  // inserts pause.
  void Flush();

  uint64_t capacity() const { return capacity_; }
  // How many bytes the cache keeps. Evicted entries are deleted later, so the disk use can exceed
  // the capacity by up to a fifth.
  uint64_t usable() const { return capacity_ / 16 * 15; }
  uint64_t size() const { return head_ - tail_; }
  // Why chunks are not being cached, or empty.
  std::string problem() const;

 private:
  void Open();
  std::optional<std::string> MarkOf(const Digest& digest);
  void Append(const Digest& digest, std::string_view record);
  void EvictOldest();
  bool Succeeded(const rocksdb::Status& status);
  void Maintain();
  void Compact();
  void Repair();

  const Path directory_;
  const uint64_t capacity_;

  // Locked exclusively only to replace the database. Lock this before the other mutexes.
  std::shared_mutex database_mutex_;
  std::unique_ptr<rocksdb::DB> database_;

  // Entries form a log in order of insertion. An entry's position is the offset of its first byte.
  std::mutex log_mutex_;
  std::atomic<uint64_t> head_ = 0;
  std::atomic<uint64_t> tail_ = 0;
  uint64_t rewrite_allowance_ = 0;

  mutable std::mutex state_mutex_;  // Guards all below. Lock this after the other mutexes.
  std::condition_variable state_changed_;
  // The entries that have been read since they were last written.
  std::unordered_set<uint64_t> hits_;
  uint64_t evicted_ = 0;  // Bytes that wait for a compaction to free them.
  std::string problem_;
  bool corrupt_ = false;
  bool stopping_ = false;

  std::thread maintainer_;
};

}  // namespace dsec
