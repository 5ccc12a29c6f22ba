// RocksDB with no write-ahead log, and with chunks in blob files that are never rewritten. Entries
// leave in the order they came, so each blob file empties as a whole and is deleted. One that was
// hit gets a second chance: it is written again at the head.

#include "fs/cache/chunk_cache.h"

#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/units.h"
#include "fs/log/log.h"
#include "layerstore/core/codec.h"
#include "layerstore/core/little_endian.h"

namespace dsec {
namespace {

// The first letter of a key. Another layout must use other letters, or another directory.
constexpr char kRecord = 'r';    // + digest: checksum, plain size, stored bytes.
constexpr char kPresent = 'p';   // + digest: nothing. It answers Contains() without a blob's read.
constexpr char kPosition = 'l';  // + position in the log: digest, cost.

constexpr size_t kRecordHeader = sizeof(uint64_t) + sizeof(uint32_t);
// What the three keys and RocksDB's framing take beside a record.
constexpr uint64_t kOverhead = 256;
// Of new bytes, how many may be written again for their hits. RocksDB's own files add 5 more.
constexpr uint64_t kRewritePercent = 22;
constexpr Duration kIdleFlush = std::chrono::seconds(1);
// After this long, passing the bound is better than holding up the fetches.
constexpr Duration kDeletionPatience = std::chrono::seconds(5);

std::string Key(char kind, const Digest& digest) {
  return std::string(1, kind).append(digest.bytes());
}

std::string PositionKey(uint64_t position) {
  std::string key(1, kPosition);
  Append(key, __builtin_bswap64(position));  // So that keys sort as numbers.
  return key;
}

uint64_t PositionOf(const rocksdb::Slice& key) {
  return __builtin_bswap64(Load<uint64_t>(key.data() + 1));
}

bool IsLogEntry(const rocksdb::Iterator& entry) {
  return entry.Valid() && entry.key().size() == 1 + sizeof(uint64_t) &&
         entry.key()[0] == kPosition && entry.value().size() == Digest::kSize + sizeof(uint64_t);
}

uint64_t CostOf(const rocksdb::Iterator& entry) {
  return Load<uint64_t>(entry.value().data() + Digest::kSize);
}

// Seeded with the key, so that a record under the wrong one fails too.
uint64_t RecordChecksum(const Digest& digest, std::string_view record) {
  return Checksum(record.substr(sizeof(uint64_t)), Checksum(digest.bytes()));
}

rocksdb::WriteOptions Unlogged() {
  rocksdb::WriteOptions options;
  options.disableWAL = true;  // The log would double the writes, to save a second's worth of cache.
  return options;
}

class Silence final : public rocksdb::Logger {
  using rocksdb::Logger::Logv;
  void Logv(const char* /*format*/, va_list /*arguments*/) override {}
};

rocksdb::Options OptionsFor(uint64_t capacity) {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.compression = rocksdb::kNoCompression;
  options.enable_blob_files = true;
  options.min_blob_size = 64;  // Above a log entry.
  // Each flush makes one blob file, and a file is freed only as a whole.
  options.write_buffer_size = std::clamp(capacity / 16, 64 * kKiB, 64 * kMiB);
  options.max_bytes_for_level_base = 4 * kMiB;
  options.max_manifest_file_size = std::clamp(capacity / 64, 64 * kKiB, 16 * kMiB);
  options.max_open_files = 4096;
  options.allow_fallocate = false;
  options.stats_dump_period_sec = options.stats_persist_period_sec = 0;
  options.info_log = std::make_shared<Silence>();
  rocksdb::BlockBasedTableOptions table;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

}  // namespace

ChunkCache::ChunkCache(Path directory, uint64_t capacity)
    : directory_(std::move(directory)), capacity_(capacity) {
  Open();
  if (!database_) Mend();
  maintainer_ = std::thread([this] { Maintain(); });
}

ChunkCache::~ChunkCache() {
  {
    const std::scoped_lock lock(state_mutex_);
    stopping_ = true;
  }
  state_changed_.notify_all();
  maintainer_.join();
  Flush();
}

void ChunkCache::Open() {
  head_ = tail_ = 0;
  BestEffort([this] { MakeDirectories(directory_, 0700); });
  rocksdb::DB* opened = nullptr;
  const rocksdb::Status status = rocksdb::DB::Open(OptionsFor(capacity_), directory_, &opened);
  if (!Succeeded(status)) {
    const std::scoped_lock lock(state_mutex_);
    corrupt_ = !status.IsNoSpace();
    return;
  }
  database_.reset(opened);
  const std::string after_log(1, kPosition + 1);
  const rocksdb::Slice bound(after_log);
  rocksdb::ReadOptions options;
  options.iterate_upper_bound = &bound;
  const std::unique_ptr<rocksdb::Iterator> entry(database_->NewIterator(options));
  if (entry->SeekToLast(); IsLogEntry(*entry)) head_ = PositionOf(entry->key()) + CostOf(*entry);
  if (entry->SeekToFirst(); IsLogEntry(*entry)) tail_ = PositionOf(entry->key());
  Succeeded(entry->status());
  if (size() > usable()) EvictOldest();  // The bound was lowered.
}

std::optional<std::string> ChunkCache::Find(const Digest& digest, uint32_t size) {
  const std::shared_lock database_lock(database_mutex_);
  if (!database_) return std::nullopt;
  rocksdb::PinnableSlice value;
  // RocksDB's checksums stay on beside ours: it aborts on a damaged block of keys that it trusts.
  const rocksdb::Status status =
      database_->Get({}, database_->DefaultColumnFamily(), Key(kRecord, digest), &value);
  if (status.IsNotFound()) return std::nullopt;
  const std::string_view record = value.ToStringView();
  if (!status.ok() || record.size() <= kRecordHeader ||
      Load<uint64_t>(value.data()) != RecordChecksum(digest, record)) {
    Log(Severity::kWarning, "cached_chunk_damaged", {{"chunk", digest.ToString()}});
    rocksdb::WriteBatch batch;
    batch.Delete(Key(kRecord, digest));
    batch.Delete(Key(kPresent, digest));
    Succeeded(database_->Write(Unlogged(), &batch));
    return std::nullopt;
  }
  if (Load<uint32_t>(&record[sizeof(uint64_t)]) != size) return std::nullopt;
  std::string stored(record.substr(kRecordHeader));
  const std::scoped_lock lock(state_mutex_);
  hits_.insert(std::hash<Digest>()(digest));
  return stored;
}

bool ChunkCache::Contains(const Digest& digest) {
  const std::shared_lock database_lock(database_mutex_);
  std::string nothing;
  if (!database_) return false;
  const rocksdb::Status status = database_->Get({}, Key(kPresent, digest), &nothing);
  return !status.IsNotFound() && Succeeded(status);
}

void ChunkCache::Insert(const Digest& digest, uint32_t size, std::string_view stored) {
  std::string record(sizeof(uint64_t), '\0');
  record.reserve(kRecordHeader + stored.size());
  dsec::Append(record, size);
  record += stored;
  const uint64_t checksum = RecordChecksum(digest, record);
  std::memcpy(record.data(), &checksum, sizeof checksum);
  {
    // Writers that outran the compaction would pass the bound. Of the room that is spare, a blob
    // file that is partly evicted takes a sixteenth, and RocksDB's other files a little.
    std::unique_lock lock(state_mutex_);
    state_changed_.wait(lock, [this] { return evicted_ < capacity_ / 12 || !problem_.empty(); });
    if (!problem_.empty()) return;
  }
  const std::shared_lock database_lock(database_mutex_);
  if (!database_) return;
  const std::scoped_lock lock(log_mutex_);
  Append(digest, record);
  rewrite_allowance_ =
      std::min(rewrite_allowance_ + record.size() * kRewritePercent / 100, usable() / 2);
  if (this->size() > usable()) EvictOldest();
}

void ChunkCache::Append(const Digest& digest, std::string_view record) {
  const uint64_t cost = record.size() + kOverhead;
  std::string entry(digest.bytes());
  dsec::Append(entry, cost);
  rocksdb::WriteBatch batch(cost);
  batch.Put(Key(kRecord, digest), record);
  batch.Put(Key(kPresent, digest), "");
  batch.Put(PositionKey(head_), entry);
  if (Succeeded(database_->Write(Unlogged(), &batch))) head_ += cost;
}

void ChunkCache::EvictOldest() {
  const std::unique_ptr<rocksdb::Iterator> entry(database_->NewIterator({}));
  const uint64_t start = tail_;
  // A little more than needed, so that this runs once for many inserts.
  const uint64_t goal = usable() - std::min(usable() / 64, 4 * kMiB);
  for (entry->Seek(PositionKey(tail_)); size() > goal && IsLogEntry(*entry); entry->Next()) {
    const Digest digest(entry->value().data());
    const uint64_t cost = CostOf(*entry);
    std::unique_lock state_lock(state_mutex_);
    const bool was_hit = hits_.erase(std::hash<Digest>()(digest)) > 0;
    state_lock.unlock();

    rocksdb::WriteBatch batch;
    batch.Delete(entry->key());
    std::string record;
    if (was_hit && rewrite_allowance_ >= cost &&
        database_->Get({}, Key(kRecord, digest), &record).ok()) {
      rewrite_allowance_ -= cost;
      Append(digest, record);
    } else {
      batch.Delete(Key(kRecord, digest));
      batch.Delete(Key(kPresent, digest));
    }
    if (!Succeeded(database_->Write(Unlogged(), &batch))) break;
    tail_ = PositionOf(entry->key()) + cost;
  }
  Succeeded(entry->status());
  const std::scoped_lock lock(state_mutex_);
  evicted_ += tail_ - start;
  if (evicted_ >= capacity_ / 16) state_changed_.notify_all();
}

void ChunkCache::Flush() {
  const std::shared_lock database_lock(database_mutex_);
  if (database_) Succeeded(database_->Flush({}));
}

std::string ChunkCache::problem() const {
  const std::scoped_lock lock(state_mutex_);
  return problem_;
}

bool ChunkCache::Succeeded(const rocksdb::Status& status) {
  if (status.ok()) return true;
  const std::scoped_lock lock(state_mutex_);
  if (problem_.empty()) Log(Severity::kWarning, "cache_failing", {{"error", status.ToString()}});
  problem_ = status.ToString();
  corrupt_ = corrupt_ || status.IsCorruption() || status.IsPathNotFound();
  state_changed_.notify_all();
  return false;
}

void ChunkCache::Maintain() {
  uint64_t seen = head_;
  uint64_t flushed = seen;
  for (std::unique_lock lock(state_mutex_); !stopping_; lock.lock()) {
    const auto must_compact = [this] { return problem_.empty() && evicted_ >= capacity_ / 16; };
    state_changed_.wait_for(lock, kIdleFlush, [&] { return stopping_ || must_compact(); });
    const bool broken = !problem_.empty();
    const uint64_t to_free = must_compact() ? evicted_ : 0;
    lock.unlock();

    // Only this thread replaces the database, so it needs no lock to use it.
    if (broken || access((directory_ / "CURRENT").c_str(), F_OK) != 0) {
      Mend();
    } else if (to_free > 0) {
      Compact();
      const std::scoped_lock freed(state_mutex_);
      evicted_ -= to_free;
      state_changed_.notify_all();
    } else if (std::exchange(seen, head_) == head_ && std::exchange(flushed, seen) != seen) {
      Flush();
    }
  }
}

// RocksDB deletes a file only when its last reader has finished, and not on this thread.
void ChunkCache::Compact() {
  std::vector<std::string> before;
  BestEffort([&] { before = ListDirectory(directory_); });
  std::vector<std::string> after;
  uint64_t unused = 0;
  if (!Succeeded(database_->CompactRange({}, nullptr, nullptr)) ||
      !Succeeded(database_->GetLiveFiles(after, &unused, /*flush_memtable=*/false))) {
    return;
  }
  const Clock::time_point deadline = Clock::now() + kDeletionPatience;
  for (const std::string& name : before) {
    if (!name.ends_with(".blob") || std::ranges::count(after, "/" + name) > 0) continue;
    while (access((directory_ / name).c_str(), F_OK) == 0 && Clock::now() < deadline) {
      std::this_thread::sleep_for(Duration(1));
    }
  }
}

void ChunkCache::Mend() {
  std::unique_lock lock(state_mutex_);
  const bool discard = corrupt_ || access((directory_ / "CURRENT").c_str(), F_OK) != 0;
  lock.unlock();
  // A full disk leaves what is cached readable, so that is kept while there is hope of room.
  if (!discard && database_ && !database_->Resume().ok()) return;

  const std::scoped_lock database_lock(database_mutex_);
  lock.lock();
  problem_.clear();
  corrupt_ = false;
  lock.unlock();
  if (discard) {
    database_.reset();
    BestEffort([this] { EmptyDirectory(directory_); });
  }
  if (!database_) Open();
}

}  // namespace dsec
