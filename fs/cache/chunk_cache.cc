// The cache is RocksDB with no write-ahead log, and with chunks in blob files that are never
// rewritten. Entries are evicted in the order of insertion, so each blob file empties as a whole
// and is then deleted. An entry that has been read gets a second chance: it is written again at the
// head of the log.

#include "fs/cache/chunk_cache.h"

#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <unistd.h>

#include <algorithm>

#include <rocksdb/listener.h>
#include "base/error.h"
#include "base/files.h"
#include "base/units.h"
#include "fs/log/log.h"
#include "layerstore/core/codec.h"
#include "layerstore/core/little_endian.h"

namespace dsec {
namespace {

// The first letter of a key gives its type. A new layout must use other letters or another
// directory.
// Followed by a digest. The value is a checksum, the plain size and the stored bytes.
constexpr char kRecord = 'r';
// Followed by a digest. It lets Contains() avoid reading a blob. The value is empty if the chunk
// was verified.
constexpr char kPresent = 'p';
// Followed by a log position. The value is a digest and the entry's size on disk.
constexpr char kPosition = 'l';

// Set in the plain size of a chunk that has not been verified. A release that does not know this
// flag sees the wrong size, and so never serves such a chunk.
constexpr uint32_t kUnverified = 1U << 31;
constexpr size_t kRecordHeader = sizeof(uint64_t) + sizeof(uint32_t);
// The bytes that an entry's three keys and RocksDB's framing add to its record.
constexpr uint64_t kOverhead = 256;
// Second chances may rewrite at most this percentage of the newly inserted bytes. RocksDB's own
// files add about 5 percent more.
constexpr uint64_t kRewritePercent = 22;
constexpr Duration kIdleFlush = std::chrono::seconds(1);
// How long to wait for RocksDB to delete files. After that, exceeding the capacity is better than
// delaying fetches.
constexpr Duration kDeletionTimeout = std::chrono::seconds(5);

std::string Key(char kind, const Digest& digest) {
  return std::string(1, kind).append(digest.bytes());
}

std::string PositionKey(uint64_t position) {
  std::string key(1, kPosition);
  Append(key, __builtin_bswap64(position));  // Big-endian, so that keys sort numerically.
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

// The checksum is seeded with the digest, so a record under the wrong key also fails it.
uint64_t RecordChecksum(const Digest& digest, std::string_view record) {
  return Checksum(record.substr(sizeof(uint64_t)), Checksum(digest.bytes()));
}

uint32_t SizeFieldOf(std::string_view record) { return Load<uint32_t>(&record[sizeof(uint64_t)]); }

rocksdb::WriteOptions Unlogged() {
  rocksdb::WriteOptions options;
  // A write-ahead log would double the writes, and would save only about a second of cached data.
  options.disableWAL = true;
  return options;
}

class NullLogger final : public rocksdb::Logger {
  using rocksdb::Logger::Logv;
  void Logv(const char* /*format*/, va_list /*arguments*/) override {}
};

// RocksDB's own recovery from a full disk can fail or hang, so Repair() opens the database again.
class NoRecovery final : public rocksdb::EventListener {
  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason /*reason*/, rocksdb::Status /*error*/,
                            bool* recover) override {
    *recover = false;
  }
};

// Each flush makes one blob file, and a file is freed only as a whole.
uint64_t WriteBufferSize(uint64_t capacity) {
  return std::clamp(capacity / 16, 64 * kKiB, 64 * kMiB);
}

rocksdb::Options OptionsFor(uint64_t capacity) {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.compression = rocksdb::kNoCompression;
  options.enable_blob_files = true;
  // Larger than the value of a log entry, so that only records go to blob files.
  options.min_blob_size = 64;
  options.write_buffer_size = WriteBufferSize(capacity);
  options.max_bytes_for_level_base = 4 * kMiB;
  options.max_manifest_file_size = std::clamp(capacity / 64, 64 * kKiB, 16 * kMiB);
  options.max_open_files = 4096;
  options.allow_fallocate = false;
  options.stats_dump_period_sec = options.stats_persist_period_sec = 0;
  options.info_log = std::make_shared<NullLogger>();
  options.listeners.push_back(std::make_shared<NoRecovery>());
  rocksdb::BlockBasedTableOptions table;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

}  // namespace

ChunkCache::ChunkCache(Path directory, uint64_t capacity)
    : directory_(std::move(directory)), capacity_(capacity) {
  Open();
  if (!database_) Repair();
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
  if (size() > usable()) EvictOldest();  // The capacity has been lowered since the last run.
}

bool ChunkCache::Read(const Digest& digest, uint32_t size, const Reader& reader) {
  const std::shared_lock database_lock(database_mutex_);
  if (!database_) return false;
  rocksdb::PinnableSlice value;
  // RocksDB's checksums stay enabled in addition to ours. Without them, it aborts on a damaged
  // block of keys.
  const rocksdb::Status status =
      database_->Get({}, database_->DefaultColumnFamily(), Key(kRecord, digest), &value);
  if (status.IsNotFound()) return false;
  const std::string_view record = value.ToStringView();
  if (status.ok() && record.size() > kRecordHeader &&
      Load<uint64_t>(value.data()) == RecordChecksum(digest, record)) {
    const uint32_t size_field = SizeFieldOf(record);
    if ((size_field & ~kUnverified) != size) return false;
    if (reader(record.substr(kRecordHeader), size_field == size)) {
      const std::scoped_lock lock(state_mutex_);
      hits_.insert(std::hash<Digest>()(digest));
      return true;
    }
  }
  Log(Severity::kWarning, "cached_chunk_damaged", {{"chunk", digest.ToString()}});
  rocksdb::WriteBatch batch;
  batch.Delete(Key(kRecord, digest));
  batch.Delete(Key(kPresent, digest));
  Succeeded(database_->Write(Unlogged(), &batch));
  return false;
}

std::optional<std::string> ChunkCache::MarkOf(const Digest& digest) {
  const std::shared_lock database_lock(database_mutex_);
  if (!database_) return std::nullopt;
  std::string mark;
  const rocksdb::Status status = database_->Get({}, Key(kPresent, digest), &mark);
  return !status.IsNotFound() && Succeeded(status) ? std::optional(mark) : std::nullopt;
}

void ChunkCache::Insert(const Digest& digest, uint32_t size, std::string_view stored,
                        bool verified) {
  std::string record(sizeof(uint64_t), '\0');
  record.reserve(kRecordHeader + stored.size());
  dsec::Append(record, verified ? size : size | kUnverified);
  record += stored;
  const uint64_t checksum = RecordChecksum(digest, record);
  std::memcpy(record.data(), &checksum, sizeof checksum);
  {
    // Wait for compaction if it has fallen behind, or the disk use would exceed its bound. Of the
    // space allowed above usable(), a partly evicted blob file takes a sixteenth of the capacity,
    // and RocksDB's other files take a little.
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
  batch.Put(Key(kPresent, digest), (SizeFieldOf(record) & kUnverified) != 0 ? "?" : "");
  batch.Put(PositionKey(head_), entry);
  if (Succeeded(database_->Write(Unlogged(), &batch))) head_ += cost;
}

void ChunkCache::EvictOldest() {
  const std::unique_ptr<rocksdb::Iterator> entry(database_->NewIterator({}));
  const uint64_t start = tail_;
  // Evict a little more than needed, so that one eviction serves many inserts.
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
        database_->Get({}, Key(kRecord, digest), &record).ok() && record.size() > kRecordHeader) {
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
      Repair();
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

// Compacts, and then waits until the obsolete blob files are gone. RocksDB deletes a file on
// another thread, after its last reader has finished.
void ChunkCache::Compact() {
  std::vector<std::string> before;
  BestEffort([&] { before = ListDirectory(directory_); });
  std::vector<std::string> after;
  uint64_t unused = 0;
  if (!Succeeded(database_->CompactRange({}, nullptr, nullptr)) ||
      !Succeeded(database_->GetLiveFiles(after, &unused, /*flush_memtable=*/false))) {
    return;
  }
  const Clock::time_point deadline = Clock::now() + kDeletionTimeout;
  for (const std::string& name : before) {
    if (!name.ends_with(".blob") || std::ranges::count(after, "/" + name) > 0) continue;
    while (access((directory_ / name).c_str(), F_OK) == 0 && Clock::now() < deadline) {
      std::this_thread::sleep_for(Duration(1));
    }
  }
}

void ChunkCache::Repair() {
  std::unique_lock lock(state_mutex_);
  const bool discard = corrupt_ || access((directory_ / "CURRENT").c_str(), F_OK) != 0;
  lock.unlock();
  // On a full disk the cached chunks are still readable, so keep the database until there is room.
  std::error_code unknown;
  if (!discard && database_ &&
      std::filesystem::space(directory_, unknown).free < 2 * WriteBufferSize(capacity_))
    return;

  const std::scoped_lock database_lock(database_mutex_);
  lock.lock();
  problem_.clear();
  corrupt_ = false;
  lock.unlock();
  database_.reset();
  if (discard) BestEffort([this] { EmptyDirectory(directory_); });
  Open();
}

}  // namespace dsec
