// Tests that removed content is deleted, and is never copied to another layer or store. The store
// is simulated, and its clock moves by days.
#include "layerstore/format/keys.h"
#include "layerstore/gc/repack.h"
#include "layerstore/publish/profile_transfer.h"
#include "layerstore/read/profile_store.h"
#include "layerstore/read/refs.h"
#include "layerstore/read/trace_mapping.h"
#include "layerstore/sync/sync.h"
#include "tests/layerstore/backends/simulated_store.h"
#include "tests/support/errors.h"
#include "tests/support/random_tree.h"

namespace dsec {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Removal : public testing::Test {
 protected:
  // app:1 has a secret, and a profile of a job that reads every file. app:2 lacks the secret.
  void SetUp() override {
    first_ =
        Publish("workspace/app:1", {kept_, TarFile("changed", "old"), TarFile("secret", secret_)});
    const StoredLayer layer({store_}, first_);
    Trace all = TraceOf(layer.chunks(), layer.image());
    for (Trace::Read& read : all.reads) read.chunk.stored_size = read.chunk.size;
    LendProfile(*store_, first_, {{all}});
    second_ = Publish("workspace/app:2", {kept_, TarFile("changed", "newer")});
    ASSERT_THAT(PathsIn(*store_, second_), ElementsAre("changed", "kept", "secret"));
  }
  void TearDown() override { EXPECT_EQ(store_->Problems(), ""); }

  LayerRef Publish(const std::string& name, const std::vector<TarEntry>& entries) {
    return LayerRef::Parse(name).PinnedTo(store_->Build(name, entries));
  }
  static std::vector<std::string> PathsIn(ObjectStore& store, const LayerRef& layer) {
    std::vector<std::string> paths;
    for (const Trace& trace : ReadProfile(store, layer).traces) {
      for (const Trace::File& file : trace.files) paths.push_back(file.path);
    }
    return paths;
  }
  SyncTotals SyncTo(ObjectStore& to, const std::string& name) {
    return Sync(*store_, to, SelectForSync(*store_, {{name}}, std::nullopt).refs, {}).totals;
  }

  const std::shared_ptr<SimulatedStore> store_ = SimulatedStore::New();
  const std::string secret_ = RandomBytes(1, 40);
  const TarEntry kept_ = TarFile("kept", RandomBytes(2, 200'000));
  LayerRef first_;
  LayerRef second_;
};

TEST_F(Removal, WithNoGraceNoByteIsLeftAndTheProfileServesOn) {
  store_->Remove("workspace/app:1");
  const CollectReport report = store_->Collect(Duration(0));
  EXPECT_FALSE(store_->AnyObjectHas(secret_));
  EXPECT_EQ(report.dead_in_packs.bytes + report.graced.bytes, 0);
  EXPECT_THAT(PathsIn(*store_, second_), ElementsAre("changed", "kept"));
  store_->Remove("workspace/app:2");
  store_->Collect(Duration(0));
  EXPECT_THAT(store_->List("profiles/"), IsEmpty());
}

TEST_F(Removal, DailyRunsLeaveNoByteBeyondTheTimeThatTheyGive) {
  store_->Remove("workspace/app:1");
  const CollectReport first = store_->Collect();
  EXPECT_EQ(first.graced.bytes, secret_.size() + 3);
  EXPECT_LE(first.graced.until, store_->Now() + kRepackAge.count() + kPackWait);
  // Each of the two steps waits for the next run.
  const std::chrono::hours between_runs(26);
  while (store_->Now() < first.graced.until + 2 * std::chrono::seconds(between_runs).count()) {
    store_->Pass(between_runs);
    const CollectReport report = store_->Collect();
    EXPECT_EQ(store_->AnyObjectHas(secret_),
              report.graced.bytes + report.dead_in_packs.bytes + report.condemned_packs.bytes > 0);
  }
  EXPECT_FALSE(store_->AnyObjectHas(secret_));
  EXPECT_THAT(PathsIn(*store_, second_), ElementsAre("changed", "kept"));
}

TEST_F(Removal, ASyncCarriesOnlyWhatItsNamesLeadTo) {
  const auto clean = SimulatedStore::New();
  EXPECT_GT(SyncTo(*clean, "workspace/app:2").profile_bytes, 0);
  EXPECT_FALSE(clean->AnyObjectHas(secret_));
  EXPECT_THAT(PathsIn(*clean, second_), ElementsAre("changed", "kept"));
  EXPECT_EQ(SyncTo(*clean, "workspace/app:2").profile_bytes, 0);

  const auto full = SimulatedStore::New();
  SyncTo(*full, "workspace/app:*");
  EXPECT_EQ(ReadProfile(*full, first_).traces, ReadProfile(*store_, first_).traces);
}

TEST_F(Removal, ALoanHasOnlyTheBorrowersPathsAndBytes) {
  const Profile loan = ReadProfile(*store_, first_);
  const LayerRef renamed = Publish("workspace/b:1", {TarFile("elsewhere", kept_.data)});
  const LayerRef moved = Publish("workspace/c:1", {TarFile("lib/kept", kept_.data)});
  const LayerRef unrelated = Publish("workspace/d:1", {TarFile("other", "text")});
  for (const LayerRef& borrower : {renamed, moved, unrelated}) LendProfile(*store_, borrower, loan);
  EXPECT_THAT(PathsIn(*store_, renamed), ElementsAre("elsewhere"));
  EXPECT_THAT(PathsIn(*store_, moved), ElementsAre("lib/kept"));
  EXPECT_THAT(PathsIn(*store_, unrelated), IsEmpty());
  EXPECT_THAT(store_->List(keys::kProfilePacks), IsEmpty());
}

}  // namespace
}  // namespace dsec
