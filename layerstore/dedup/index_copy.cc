// RocksDB allows only one writing process. A builder therefore takes a lock, applies the new log
// entries, and reopens the database read-only before it unlocks. Later writers cannot disturb it
// after that.

#include "layerstore/dedup/index_copy.h"

#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

// All other keys are samples, whose length differs from this key's.
constexpr const char* kProgressKey = "progress-1";
// Below this number, samples of deleted packs do not justify rebuilding the copy.
constexpr uint64_t kHarmlessSamples = 1 << 20;

struct Progress {
  IndexCursor cursor;
  uint64_t samples = 0;
  uint64_t checkpoint = 0;  // The last checkpoint that was seen.
  static void Fields(auto& self, auto& visit) { visit(self.cursor, self.samples, self.checkpoint); }
};

class SilentLogger final : public rocksdb::Logger {
  using Logger::Logv;
  void Logv(const char* /*format*/, va_list /*arguments*/) override {}
};

void CheckStatus(const rocksdb::Status& status) {
  if (!status.ok()) Fail("the local copy of the index: {}", status.ToString());
}

rocksdb::Options MakeOptions() {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.allow_fallocate = false;
  options.info_log = std::make_shared<SilentLogger>();
  options.compression = rocksdb::kNoCompression;
  options.write_buffer_size = 32 * kMiB;
  // Each build adds a tiny file. Universal compaction merges those without rewriting the large
  // files.
  options.compaction_style = rocksdb::kCompactionStyleUniversal;
  options.level0_file_num_compaction_trigger = 8;
  options.max_file_opening_threads = 1;
  options.stats_dump_period_sec = options.stats_persist_period_sec = 0;
  rocksdb::BlockBasedTableOptions table;
  // Most lookups miss, so there is a Bloom filter. The filter and index are partitioned, so that
  // opening a large copy reads no more than opening a small one.
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  table.partition_filters = true;
  table.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
  table.cache_index_and_filter_blocks = true;
  table.block_cache = rocksdb::NewLRUCache(32 * kMiB);
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

std::unique_ptr<rocksdb::DB> OpenDatabase(const Path& directory, bool to_write) {
  rocksdb::DB* database = nullptr;
  CheckStatus(to_write ? rocksdb::DB::Open(MakeOptions(), directory, &database)
                       : rocksdb::DB::OpenForReadOnly(MakeOptions(), directory, &database));
  return std::unique_ptr<rocksdb::DB>(database);
}

// Writes to a copy while the lock is held. The database is opened only if there is something to
// write.
class IndexCopyWriter {
 public:
  IndexCopyWriter(Path directory, Progress& progress)
      : directory_(std::move(directory)), progress_(progress) {}

  void Apply(const IndexSegment& segment) {
    rocksdb::WriteBatch batch;
    for (const IndexedPack& pack : segment.packs) {
      const std::string value =
          EncodeFields(IndexedPack{pack.id, pack.index_offset, pack.index_size});
      for (size_t at = 0; at + kSampleSize <= pack.samples.size(); at += kSampleSize) {
        CheckStatus(batch.Put({&pack.samples[at], kSampleSize}, value));
      }
    }
    progress_.samples += batch.Count();
    Write(batch);
  }

  // There is no write-ahead log, so a kill loses the latest writes. The progress is written last,
  // and is therefore lost with them.
  void Finish() {
    rocksdb::WriteBatch batch;
    CheckStatus(batch.Put(kProgressKey, EncodeFields(progress_)));
    Write(batch);
    CheckStatus(database_->Flush({}));
    // Wait for compaction. Closing would cancel it, and short builds would then never finish one.
    CheckStatus(database_->PauseBackgroundWork());
    database_ = nullptr;
  }

 private:
  void Write(rocksdb::WriteBatch& batch) {
    if (!database_) database_ = OpenDatabase(directory_, /*to_write=*/true);
    rocksdb::WriteOptions options;
    options.disableWAL = true;
    CheckStatus(database_->Write(options, &batch));
  }

  const Path directory_;
  Progress& progress_;
  std::unique_ptr<rocksdb::DB> database_;
};

}  // namespace

IndexCopy::IndexCopy(IndexLog& log, const Path& copies) {
  const auto refresh_shared = [&] {
    MakeDirectories(copies, 0700);
    const Path directory = copies / Sha256(log.store().Identity()).Hex().substr(0, 32);
    const Fd lock = Open(directory.native() + ".lock", O_RDWR | O_CREAT, 0600);
    Check(TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_EX)), "cannot lock {}", directory.native());
    try {
      Refresh(log, directory);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kUnavailable) throw;
      RemoveTree(directory);
      Refresh(log, directory);
    }
  };
  if (copies.empty() || !BestEffort(refresh_shared))
    Refresh(log, temporary_.emplace().path() / "copy");
}

IndexCopy::~IndexCopy() = default;

void IndexCopy::Refresh(IndexLog& log, const Path& directory) {
  database_ = nullptr;
  Progress progress;
  if (std::filesystem::exists(directory)) {
    database_ = OpenDatabase(directory, /*to_write=*/false);
    std::string value;
    CheckStatus(database_->Get({}, kProgressKey, &value));
    progress = DecodeFields<Progress>(value, "copy of the index");
  }
  const IndexHead head = log.ReadHead();
  // Samples of deleted packs can be dropped only by rebuilding the copy.
  const bool mostly_dead = std::exchange(progress.checkpoint, head.until) != head.until &&
                           progress.samples > 2 * head.samples + kHarmlessSamples;
  const bool continues = !mostly_dead && log.Continues(progress.cursor);
  if (!continues) {
    database_ = nullptr;
    RemoveTree(directory);
    progress = {.checkpoint = head.until};
  }
  IndexCopyWriter update(directory, progress);
  const auto apply = [&](const IndexSegment& segment) { update.Apply(segment); };
  const uint64_t before = progress.cursor.next;
  progress.cursor = continues ? log.ReadFrom(progress.cursor, apply) : log.ReadAll(head, apply);
  if (progress.cursor.next == before && (continues || progress.samples == 0)) return;
  update.Finish();
  database_ = OpenDatabase(directory, /*to_write=*/false);
}

std::optional<IndexedPack> IndexCopy::Find(const Digest& chunk) const {
  std::string value;
  std::optional<IndexedPack> pack;
  if (database_ && database_->Get({}, chunk.bytes().substr(0, kSampleSize), &value).ok()) {
    BestEffort([&] { pack = DecodeFields<IndexedPack>(value, "copy of the index"); });
  }
  return pack;
}

}  // namespace dsec
