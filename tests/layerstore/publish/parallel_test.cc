// Tests deduplication between writers that work at the same time. The store is simulated.
#include <barrier>

#include "base/thread_pool.h"
#include "builder/oci/importer.h"
#include "layerstore/backends/store_list.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/sha256.h"
#include "layerstore/publish/pack_writer.h"
#include "layerstore/read/layer_objects.h"
#include "tests/layerstore/backends/simulated_store.h"
#include "tests/support/errors.h"
#include "tests/support/random_tree.h"

namespace dsec {
namespace {

constexpr size_t kWriters = 4;

// The image's layer delivers its last byte only after `before_end` has returned.
Image ImageWith(const std::string& tar, const std::function<void()>& before_end) {
  const auto open = [=](const std::function<void()>& /*tick*/) -> ByteStream {
    return [=, step = 0]() mutable {
      if (step == 1) before_end();
      return step++ == 0 ? std::string_view(tar) : "";
    };
  };
  return {.architecture = "amd64", .layers = {{Sha256(tar), open}}};
}

class SideBySide : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(store_->Problems(), ""); }

  std::string TarOf(size_t number) const {
    return Tar({TarFile("own", RandomBytes(number, 1000)), TarFile("shared", shared_)});
  }
  static ImportOptions Named(size_t number) {
    return {.tag = LayerRef::Parse(fmt::format("env/image-{}:1", number))};
  }

  const std::shared_ptr<SimulatedStore> store_ = SimulatedStore::New();
  const std::string shared_ = RandomBytes(100, 2 * kMiB);
};

TEST_F(SideBySide, ImportsOfOneProcessStoreASharedFileOnce) {
  Importer importer(store_);
  std::barrier all_have_read(kWriters);
  ParallelFor(kWriters, kWriters, [&](size_t i) {
    importer.Import(ImageWith(TarOf(i), [&] { all_have_read.arrive_and_wait(); }), Named(i));
  });
  EXPECT_LT(store_->BytesUnder(keys::kPacks), shared_.size() * 101 / 100);
}

TEST_F(SideBySide, AWriterThatFailsKeepsOnlyThePacksThatOthersNeed) {
  PrepareStore(*store_);
  IndexLog log(*store_);
  ChunkExchange exchange;
  PackWriter borrower(log, PackWriter::Keeping::kOnRequest, &exchange);
  for (const bool lent : {false, true}) {
    PackWriter failing(log, PackWriter::Keeping::kOnRequest, &exchange);
    failing.Add(Sha256(shared_), 5, "bytes");
    lent ? void(borrower.Add(Sha256(shared_), 5, "bytes")) : failing.Flush();
  }
  borrower.Flush();
  EXPECT_EQ(borrower.written_bytes(), 0);
  EXPECT_THAT(store_->List(keys::kPacks),
              testing::ElementsAre(keys::Pack(borrower.Find(Sha256(shared_))->pack)));
}

TEST_F(SideBySide, ACollectorFoldsWhatSeparateMachinesWrote) {
  std::barrier all_have_written(kWriters);
  ParallelFor(kWriters, kWriters, [&](size_t i) {
    const auto machine = store_->View([&](std::string_view operation, const std::string& key) {
      if (operation == "put" && key.starts_with(keys::kPacks)) all_have_written.arrive_and_wait();
    });
    Importer(machine).Import(ImageWith(TarOf(i), [] {}), Named(i));
  });
  EXPECT_GT(store_->BytesUnder(keys::kPacks), kWriters * shared_.size());
  for (int day = 0; day < 2; ++day) {
    store_->Pass(std::chrono::hours(26));
    EXPECT_EQ(store_->Collect().folded_layers.count, day == 0 ? kWriters - 1 : 0);
  }
  EXPECT_LT(store_->BytesUnder(keys::kPacks), shared_.size() * 101 / 100);
}

TEST_F(SideBySide, FoldingLeavesTheCopiesThatKeepALayerInFewPacks) {
  std::vector<TarEntry> files = {TarFile("large", shared_)};
  Digest newest;
  for (int version = 0; version < 12; ++version) {
    files.push_back(TarFile(std::to_string(version), RandomBytes(version, 500)));
    newest = store_->Build(fmt::format("base/a:{}", version), files);
  }
  store_->Collect(Duration(0));
  EXPECT_LE(ReadLocations(*store_, newest).packs.size(), 5);
}

TEST_F(SideBySide, RecordsOfImportsGoWithTheirLayers) {
  for (size_t i = 0; i < 2; ++i) Importer(store_).Import(ImageWith(TarOf(i), [] {}), Named(i));
  store_->Remove("env/image-0:1");
  store_->Collect(Duration(0));
  EXPECT_THAT(store_->List(keys::kImports),
              testing::ElementsAre(keys::Conversions(Sha256(TarOf(1)))));
}

TEST_F(SideBySide, AnImportConvertsADamagedLayerAgain) {
  const Image image = ImageWith(TarOf(0), [] {});
  Importer(store_).Import(image, Named(0));
  EXPECT_EQ(Importer(store_).Import(image, Named(1)).converted, 0);
  store_->Damage(shared_);
  EXPECT_EQ(Importer(store_).Import(image, Named(2)).converted, 1);
}

}  // namespace
}  // namespace dsec
