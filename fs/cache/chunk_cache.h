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

#include "base/fd.h"
#include "layerstore/core/digest.h"

namespace rocksdb {
class DB;
class Status;
}  // namespace rocksdb

namespace dsec {

// The node's bounded copy, on disk, of chunks it has fetched, in their stored form. Safe for
// concurrent use. Any entry may vanish at any time, and no call fails because the disk does: the
// store remains the source of truth.
class ChunkCache {
 public:
  // Opens or creates the cache in `directory`. A damaged cache is discarded, not repaired.
  ChunkCache(Path directory, uint64_t capacity);
  ~ChunkCache();

  // Returns nothing if the chunk is absent, has another plain size, or fails its checksum.
  std::optional<std::string> Find(const Digest& digest, uint32_t size);
  // Cheap: reads no chunk, and does not count as a use.
  bool Contains(const Digest& digest);
  // The chunk must already have been verified against `digest`.
  void Insert(const Digest& digest, uint32_t size, std::string_view stored);

  // Makes all entries outlive the process. That also happens by itself when inserts pause.
  void Flush();

  uint64_t capacity() const { return capacity_; }
  // How much it keeps. With what is evicted but not yet deleted, it takes up to a fifth more than
  // the capacity on disk.
  uint64_t usable() const { return capacity_ / 16 * 15; }
  uint64_t size() const { return head_ - tail_; }
  // Why chunks are not being cached, or empty.
  std::string problem() const;

 private:
  void Open();
  void Append(const Digest& digest, std::string_view record);
  void EvictOldest();
  bool Succeeded(const rocksdb::Status& status);
  void Maintain();
  void Compact();
  void Mend();

  const Path directory_;
  const uint64_t capacity_;

  std::shared_mutex database_mutex_;  // Exclusive only to replace the database. Taken first.
  std::unique_ptr<rocksdb::DB> database_;

  // Entries form a log, in which each has the position of its first byte.
  std::mutex log_mutex_;
  std::atomic<uint64_t> head_ = 0;
  std::atomic<uint64_t> tail_ = 0;
  uint64_t rewrite_allowance_ = 0;

  mutable std::mutex state_mutex_;  // Guards all below. Taken last.
  std::condition_variable state_changed_;
  std::unordered_set<uint64_t> hits_;  // Since each was last written.
  uint64_t evicted_ = 0;               // Bytes that wait for a compaction to free them.
  std::string problem_;
  bool corrupt_ = false;
  bool stopping_ = false;

  std::thread maintainer_;
};

}  // namespace dsec
