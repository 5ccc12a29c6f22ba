#include "fs/cache/chunk_cache.h"

#include <gtest/gtest.h>

#include "base/thread_pool.h"
#include "base/units.h"
#include "layerstore/format/sha256.h"
#include "tests/fs/stored_files.h"
#include "tests/support/random_tree.h"
#include "tests/support/test_node.h"

namespace dsec {
namespace {

constexpr uint32_t kSize = 32 * kKiB;
constexpr uint64_t kCapacity = 8 * kMiB;
constexpr size_t kFit = kCapacity / kSize;

class ChunkCacheTest : public testing::Test {
 protected:
  static Digest Key(size_t number) { return Sha256(std::to_string(number)); }
  static std::string Bytes(size_t number) { return RandomBytes(number, kSize); }

  void Reopen(uint64_t capacity = kCapacity) {
    cache_.reset();
    cache_.emplace(path(), capacity);
  }
  void Insert(size_t number) {
    cache_->Insert(Key(number), kSize, Bytes(number), /*verified=*/true);
  }
  bool Has(size_t number) {
    return cache_->Read(Key(number), kSize, [&](std::string_view stored, bool verified) {
      EXPECT_TRUE(verified && stored == Bytes(number)) << "chunk " << number << " has wrong bytes";
      return true;
    });
  }
  uint64_t BytesOnDisk() const {
    uint64_t total = 0;
    for (const std::string& name : ListDirectory(path())) {
      BestEffort([&] { total += std::filesystem::file_size(path() / name); });  // It may have gone.
    }
    return total;
  }
  Path path() const { return directory_.path() / "cache"; }

  TemporaryDirectory directory_;
  std::optional<ChunkCache> cache_{std::in_place, path(), kCapacity};
};

TEST_F(ChunkCacheTest, KeepsChunksAcrossReopening) {
  for (size_t i = 0; i < 50; ++i) Insert(i);
  const uint64_t size = cache_->size();
  Reopen();
  EXPECT_EQ(cache_->size(), size);
  for (size_t i = 0; i < 50; ++i) EXPECT_TRUE(cache_->Contains(Key(i)) && Has(i)) << i;
  EXPECT_FALSE(cache_->Contains(Key(50)) || Has(50));
  EXPECT_FALSE(cache_->Read(Key(0), kSize + 1, [](auto, auto) { return true; }));
}

TEST_F(ChunkCacheTest, StaysWithinItsBoundUnderManyWriters) {
  ParallelFor(6 * kFit, 4, [this](size_t i) {
    Insert(i);
    Has(i - i % 7);
    EXPECT_LE(BytesOnDisk(), kCapacity + kCapacity / 5) << "after chunk " << i;
  });
  EXPECT_GT(cache_->size(), kCapacity / 2);
  EXPECT_EQ(cache_->problem(), "");
}

TEST_F(ChunkCacheTest, EvictsTheOldestEvenAfterReopening) {
  for (size_t i = 0; i < kFit / 2; ++i) Insert(i);
  Reopen();
  for (size_t i = kFit / 2; i < kFit; ++i) Insert(i);
  EXPECT_FALSE(Has(0));
  for (size_t i = kFit / 3; i < kFit; ++i) EXPECT_TRUE(Has(i)) << i;
}

TEST_F(ChunkCacheTest, ShrinksToALoweredBound) {
  for (size_t i = 0; i < kFit; ++i) Insert(i);
  Reopen(kCapacity / 4);
  // Files are freed whole, and have the size that the earlier bound gave them.
  EXPECT_TRUE(Eventually([this] { return BytesOnDisk() <= kCapacity / 4 + kCapacity / 8; }))
      << BytesOnDisk();
  EXPECT_TRUE(Has(kFit - 1));
}

TEST_F(ChunkCacheTest, AHotSetOutlivesAScan) {
  constexpr size_t kHot = kFit / 16;
  for (size_t i = 0; i < 4 * kFit; ++i) {
    Insert(i);
    ASSERT_TRUE(Has(i % kHot)) << "after chunk " << i;
  }
  EXPECT_FALSE(Has(kHot));
}

TEST_F(ChunkCacheTest, ADamagedRecordIsAMissAndCanBeReplaced) {
  for (size_t i = 0; i < 3; ++i) Insert(i);
  cache_.reset();
  DamageCopyOf(Bytes(1), path());
  Reopen();
  EXPECT_FALSE(Has(1) || cache_->Contains(Key(1)));
  EXPECT_TRUE(Has(0) && Has(2));
  Insert(1);
  EXPECT_TRUE(Has(1));
}

TEST_F(ChunkCacheTest, WorksAgainWhicheverFilesAreDamagedOrLost) {
  size_t next = 0;
  for (const char* kind : {"CURRENT", "MANIFEST", ".sst", ".blob"}) {
    for (const bool lost : {false, true}) {
      SCOPED_TRACE(fmt::format("{} {}", kind, lost ? "lost" : "damaged"));
      const size_t old = next++;
      Insert(old);
      cache_.reset();
      for (const Path& file : FilesUnder(path())) {
        if (file.filename().native().find(kind) == std::string::npos) continue;
        WriteFile(file, RandomBytes(next, std::filesystem::file_size(file)));
        if (lost) std::filesystem::remove(file);
      }
      Reopen();
      EXPECT_FALSE(Has(old));
      EXPECT_TRUE(Eventually([&] {
        Insert(old);
        return Has(old);
      }));
    }
  }
}

TEST_F(ChunkCacheTest, ADamagedBlockOfKeysIsAMissAndNoCrash) {
  constexpr size_t kChunks = 100;
  for (size_t i = 0; i < kChunks; ++i) Insert(i);
  cache_.reset();
  const Path whole = directory_.path() / "whole";
  std::filesystem::rename(path(), whole);
  const std::vector<Path> files = FilesUnder(whole);
  const auto table = std::ranges::find(files, ".sst", &Path::extension);
  ASSERT_NE(table, files.end());
  const std::string keys = ReadFile(*table);
  size_t misses = 0;
  for (size_t at = 0; at + 64 < keys.size(); at += keys.size() / 16) {
    std::filesystem::copy(whole, path());
    WriteFile(path() / table->filename(), std::string(keys).replace(at, 64, 64, '\xff'));
    Reopen();
    for (size_t i = 0; i < kChunks; ++i) misses += Has(i) ? 0 : 1;
    cache_.reset();
    RemoveTree(path());
  }
  EXPECT_GT(misses, 0);
}

TEST_F(ChunkCacheTest, ComesBackWhenDeletedWhileOpen) {
  Insert(0);
  RemoveTree(path());
  ASSERT_TRUE(Eventually([this] { return std::filesystem::exists(path() / "CURRENT"); }));
  Insert(1);
  Reopen();
  EXPECT_TRUE(Has(1));
}

TEST_F(ChunkCacheTest, StaysOnTheDiskThatALinkLeadsTo) {
  cache_.reset();
  std::filesystem::rename(path(), directory_.path() / "elsewhere");
  std::filesystem::create_directory_symlink("elsewhere", path());
  WriteFile(path() / "CURRENT", "damaged");
  Reopen();
  Insert(0);
  EXPECT_TRUE(Has(0));
  EXPECT_TRUE(std::filesystem::is_symlink(path()));
}

}  // namespace
}  // namespace dsec
