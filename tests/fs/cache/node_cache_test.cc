// A chunk that nobody has asked for is kept unverified, and must never reach a reader that way.
#include "fs/cache/node_cache.h"

#include <gtest/gtest.h>

#include "base/files.h"
#include "layerstore/format/sha256.h"
#include "tests/fs/stored_files.h"

namespace dsec {
namespace {

constexpr uint32_t kChunkBytes = 256 * kKiB;

class NodeCacheTest : public testing::Test {
 protected:
  void Reopen(uint64_t capacity = 4 * kGiB) {
    cache_.reset();
    cache_.emplace(directory_.path() / "cache", capacity, 8 * kMiB);
  }
  // Every third chunk arrives with another's bytes.
  static bool IsGood(size_t number) { return number % 3 != 0; }
  void Admit(size_t number) {
    const auto bytes = std::make_shared<std::string>(RandomBytes(number, kChunkBytes));
    digests_.push_back(Sha256(*bytes));
    if (!IsGood(number)) (*bytes)[number] ^= 1;
    cache_->Admit(digests_.back(), kChunkBytes, bytes, nullptr);
    cache_->LimitQueue();
  }
  void ExpectOnlyGoodChunks(size_t first, size_t step) {
    for (size_t i = first; i < digests_.size(); i += step) {
      const ChunkPtr chunk = cache_->Find(digests_[i], kChunkBytes);
      ASSERT_EQ(chunk != nullptr, IsGood(i)) << i;
      EXPECT_TRUE(chunk ? Sha256(chunk->bytes) == digests_[i] : !cache_->Contains(digests_[i]))
          << i;
    }
  }

  TemporaryDirectory directory_;
  std::optional<NodeCache> cache_;
  std::vector<Digest> digests_;
};

TEST_F(NodeCacheTest, VerifiesOnFirstUseInMemoryInSpillFilesAndOnDisk) {
  Reopen();
  for (size_t i = 0; i < 320; ++i) Admit(i);  // More than may wait in memory.
  ExpectOnlyGoodChunks(0, 2);
  Reopen();
  EXPECT_TRUE(cache_->disk().ContainsVerified(digests_[2]));
  EXPECT_TRUE(cache_->Contains(digests_[1]) && !cache_->disk().ContainsVerified(digests_[1]));
  ExpectOnlyGoodChunks(0, 1);
}

}  // namespace
}  // namespace dsec
