// Tests deduplication and its index, on a simulated store.
#include "base/files.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"
#include "layerstore/gc/disk_usage.h"
#include "layerstore/publish/index_log.h"
#include "layerstore/read/layer_objects.h"
#include "tests/fs/stored_files.h"
#include "tests/layerstore/backends/simulated_store.h"
#include "tests/layerstore/backends/store_contract.h"
#include "tests/support/errors.h"
#include "tests/support/random_tree.h"

namespace dsec {
namespace {

class Dedup : public testing::Test {
 protected:
  // Returns the bytes of packs that the build added.
  uint64_t Build(const std::string& name, const std::string& content,
                 const std::string& builder = "one") {
    const uint64_t before = store_->BytesUnder(keys::kPacks);
    counted_->Build(name, {TarFile(name.substr(name.find('/') + 1), content)},
                    copies_.path() / builder);
    return store_->BytesUnder(keys::kPacks) - before;
  }
  int OperationsOfASmallBuild(int seed) {
    operations_ = 0;
    Build(fmt::format("base/small{}:1", seed), RandomBytes(seed, 100));
    return operations_;
  }

  const std::shared_ptr<SimulatedStore> store_ = SimulatedStore::New();
  std::atomic<int> operations_ = 0;
  const std::shared_ptr<SimulatedStore> counted_ =
      store_->View([this](std::string_view, const std::string&) { ++operations_; });
  const TemporaryDirectory copies_;
};

TEST_F(Dedup, TheSimulatedStoreKeepsTheContract) { ExpectContract(*store_, *counted_); }

TEST_F(Dedup, AnotherBuilderFindsContentUnderAnotherName) {
  const std::string content = RandomBytes(1, 30 * kMiB);
  EXPECT_GT(Build("base/a:1", content), content.size());
  EXPECT_LT(Build("toolkit/b:1", "x" + content, "two"), 300 * kKiB);
  EXPECT_LT(Build("toolkit/c:1", content.substr(9 * kMiB, 5 * kMiB), "three"), 600 * kKiB);
  EXPECT_LT(store_->BytesUnder("index/"), 1000);
  EXPECT_EQ(store_->Problems(), "");
}

TEST_F(Dedup, ManyVersionsStayInFewPacksForFewBytes) {
  std::vector<TarEntry> files;
  files.reserve(400);
  for (int i = 0; i < 400; ++i) files.push_back(TarFile(std::to_string(i), RandomBytes(i, 5000)));
  store_->Build("base/a", files, copies_.path());
  for (int version = 1; version <= 20; ++version) {
    files[version * 17].data = RandomBytes(1000 + version, 5000);
    const uint64_t before = store_->BytesUnder(keys::kPacks);
    const Digest layer = store_->Build("base/a", files, copies_.path());
    EXPECT_LE(ReadLocations(*store_, layer).packs.size(), 5) << version;
    EXPECT_LT(store_->BytesUnder(keys::kPacks) - before, 400 * 5000 / 60) << version;
  }
  EXPECT_EQ(store_->Problems(), "");
}

TEST_F(Dedup, ABuildCostsTheSameInAFullerStore) {
  for (int seed = 0; seed < 3; ++seed) OperationsOfASmallBuild(seed);
  const int early = OperationsOfASmallBuild(3);
  for (int seed = 4; seed < 40; ++seed) OperationsOfASmallBuild(seed);
  EXPECT_EQ(OperationsOfASmallBuild(40), early);
  // Each build adds a file to the local copy, and they must not pile up.
  EXPECT_LT(FilesUnder(copies_.path()).size(), 25);
  EXPECT_EQ(Build("base/again:1", RandomBytes(5, 100)), 0);
}

TEST_F(Dedup, BuildersAtOnceShareOneCopyAndLoseNoEntry) {
  for (const char* round : {"base/first", "base/second"}) {
    ParallelFor(6, 6,
                [&](size_t i) { Build(fmt::format("{}{}:1", round, i), RandomBytes(i, 1000)); });
    EXPECT_EQ(store_->List(keys::kPacks).size(), 6);
    EXPECT_EQ(store_->List(keys::kIndexEntries).size(), 6);
  }
}

TEST_F(Dedup, ADamagedOrUnwritableCopyCostsNothing) {
  const std::string content = RandomBytes(1, 1000);
  Build("base/a:1", content);
  Build("base/b:1", content);
  for (const Path& file : FilesUnder(copies_.path())) WriteFile(file, "damage");
  EXPECT_EQ(Build("base/c:1", content), 0);
  WriteFile(copies_.path() / "file", "");
  EXPECT_EQ(Build("base/d:1", content, "file/below"), 0);
}

TEST_F(Dedup, ACopyOfAnEarlierStoreOfThatNameIsDropped) {
  for (int seed = 1; seed < 4; ++seed)
    Build(fmt::format("base/old{}:1", seed), RandomBytes(seed, 1000));
  for (const std::string& key : store_->List("")) store_->Delete(key);
  for (int seed = 5; seed < 9; ++seed)
    Build(fmt::format("base/new{}:1", seed), RandomBytes(seed, 1000), "two");
  EXPECT_EQ(Build("base/a:1", RandomBytes(5, 1000)), 0);
  EXPECT_GT(Build("base/b:1", RandomBytes(1, 1000)), 1000);
  EXPECT_EQ(store_->Problems(), "");
}

TEST_F(Dedup, APackThatIsGoneOrCutIsNotShared) {
  const std::string content = RandomBytes(1, 200'000);
  Build("base/a:1", content);
  const std::string pack = store_->List(keys::kPacks).at(0);
  store_->Put(pack, store_->Get(pack).substr(0, 100'000));
  store_->Remove("base/a:1");
  EXPECT_GT(Build("base/b:1", content), content.size());
  EXPECT_EQ(store_->Problems(), "");
}

TEST_F(Dedup, CollectionMendsAndCompactsTheIndex) {
  Build("base/kept:1", RandomBytes(1, 1000));
  store_->Put(keys::IndexEntry(0), "damage");
  for (int round = 0; round < 3; ++round) {
    for (int i = 0; i < 3; ++i)
      Build(fmt::format("base/dead{}:1", i), RandomBytes(10 + 3 * round + i, 1000));
    for (int i = 0; i < 3; ++i) store_->Remove(fmt::format("base/dead{}:1", i));
    store_->Pass(std::chrono::days(31));
    EXPECT_EQ(store_->Collect(Duration(0)).indexed_packs, round == 0 ? 1 : 0);
  }
  EXPECT_EQ(store_->List(keys::kIndexEntries).size(), 4);
  EXPECT_EQ(store_->List(keys::kIndexParts).size(), 1);
  EXPECT_EQ(IndexLog(*store_).ReadHead().samples, 1);
  EXPECT_EQ(Build("base/by-old-builder:1", RandomBytes(1, 1000)), 0);
  EXPECT_EQ(Build("base/by-new-builder:1", RandomBytes(1, 1000), "two"), 0);
}

TEST_F(Dedup, DiskUsageTellsSharedFromUnique) {
  const TarEntry shared = TarFile("shared", RandomBytes(1, 300'000));
  store_->Build("base/a:1", {shared, TarFile("own", RandomBytes(2, 100'000))});
  store_->Build("base/b:1",
                {shared, TarFile("twice", shared.data), TarFile("text", std::string(50'000, 'x'))});
  store_->Build("base/gone:1", {TarFile("own", RandomBytes(3, 70'000))});
  store_->Remove("base/gone:1");
  const DiskUsage usage = MeasureDiskUsage(*store_);
  const auto about = [](uint64_t bytes) {
    return testing::AllOf(testing::Ge(bytes), testing::Lt(bytes + 4000));
  };
  EXPECT_THAT(
      usage.layers,
      testing::ElementsAre(testing::FieldsAre(testing::_, 400'000, about(400'000), about(100'000)),
                           testing::FieldsAre(testing::_, 650'000, about(300'000), about(0))));
  EXPECT_EQ(usage.logical_bytes, 1'050'000);
  EXPECT_THAT(usage.unique_bytes, about(400'000));
  EXPECT_EQ(usage.stored_bytes, store_->BytesUnder(""));
}

}  // namespace
}  // namespace dsec
