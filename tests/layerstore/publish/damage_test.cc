// Tests writers on a simulated store that has damaged packs.
#include "layerstore/records/damage.h"

#include "layerstore/format/keys.h"
#include "layerstore/sync/sync.h"
#include "tests/layerstore/backends/simulated_store.h"
#include "tests/support/errors.h"
#include "tests/support/random_tree.h"

namespace dsec {
namespace {

using Rot = void (*)(SimulatedStore& store, const std::string& pack, const std::string& bytes);

void FlipABit(SimulatedStore& store, const std::string& /*pack*/, const std::string& bytes) {
  store.Damage(bytes);
}
void CutShort(SimulatedStore& store, const std::string& pack, const std::string& /*bytes*/) {
  store.Put(pack, store.Get(pack).substr(0, 1000));
}
void Lose(SimulatedStore& store, const std::string& pack, const std::string& /*bytes*/) {
  store.Delete(pack);
}

class Rotten : public testing::TestWithParam<Rot> {
 protected:
  // Two names need the file, in one pack.
  void SetUp() override {
    store_->Build("base/a:1", {shared_});
    store_->Build("toolkit/other:1", {TarFile("elsewhere", shared_.data)});
    pack_ = store_->List(keys::kPacks).at(0);
    GetParam()(*store_, pack_, shared_.data);
  }
  void SyncFrom(SimulatedStore& from) {
    EXPECT_THAT(Sync(from, *store_, SelectForSync(from, {}, std::nullopt).refs, {}).failures,
                testing::IsEmpty());
  }

  const std::shared_ptr<SimulatedStore> store_ = SimulatedStore::New();
  const TarEntry shared_ = TarFile("shared", RandomBytes(1, 400'000));
  const std::vector<TarEntry> next_ = {TarFile("new", "text"), shared_};
  std::string pack_;
};

INSTANTIATE_TEST_SUITE_P(, Rotten, testing::Values(FlipABit, CutShort, Lose));

TEST_P(Rotten, ANextVersionIsWholeAndMendsAllOthers) {
  store_->Build("base/a:2", next_);
  EXPECT_EQ(store_->Problems(), "");
  store_->Collect(Duration(0));
  EXPECT_FALSE(store_->Size(pack_));
  EXPECT_THAT(store_->List(keys::kDamage), testing::IsEmpty());
  EXPECT_EQ(store_->Problems(), "");
}

TEST_P(Rotten, SoIsTheSameVersionAgain) {
  store_->Build("base/a:1", {shared_});
  EXPECT_EQ(store_->Problems(), "");
}

TEST_P(Rotten, SoIsASync) {
  const auto source = SimulatedStore::New();
  source->Build("base/a:2", next_);
  SyncFrom(*source);
  EXPECT_EQ(store_->Problems(), "");
}

TEST_P(Rotten, SoIsASyncOfANewNameForTheSameLayer) {
  const auto source = SimulatedStore::New();
  source->Build("base/alias:1", {shared_});
  SyncFrom(*source);
  EXPECT_EQ(store_->Problems(), "");
}

TEST_P(Rotten, WhatVerifyHasFoundIsNotSharedEvenWhereWritersReadNothing) {
  store_->GuardContent();
  EXPECT_NE(store_->Problems(), "");
  EXPECT_FAILS(kDamaged, "damaged chunks", store_->Compose("env/a:1", "base/a:1"));
  store_->Build("workspace/stranger:1", next_);
  EXPECT_EQ(store_->Problems(), "");
  store_->Compose("env/a:1", "base/a:1");
}

TEST_P(Rotten, ACollectorMendsFromAnotherCopy) {
  const auto elsewhere = SimulatedStore::New();
  elsewhere->Build("base/copy:1", next_);
  for (const char* folder : {keys::kPacks, keys::kLayers, keys::kManifests, keys::kRefs}) {
    for (const std::string& key : elsewhere->List(folder)) store_->Put(key, elsewhere->Get(key));
  }
  EXPECT_NE(store_->Problems(), "");
  store_->Collect();
  EXPECT_EQ(store_->Problems(), "");
}

TEST(Guarded, AWriterReadsNoChunkThatItShares) {
  const auto store = SimulatedStore::New();
  const TarEntry file = TarFile("file", RandomBytes(1, 400'000));
  store->Build("base/a:1", {file});
  std::atomic<int> reads = 0;
  const auto counted = store->View([&](std::string_view operation, const std::string& key) {
    if (operation == "read" && key.starts_with(keys::kPacks)) ++reads;
  });
  counted->Build("base/a:2", {file, TarFile("empty")});
  EXPECT_EQ(reads.exchange(0), 1);
  store->GuardContent();
  counted->Build("base/a:3", {file, TarFile("void")});
  EXPECT_EQ(reads, 0);
}

}  // namespace
}  // namespace dsec
