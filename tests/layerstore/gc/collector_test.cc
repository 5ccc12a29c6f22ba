// Tests garbage collection on a simulated store, whose clock moves by days.
#include "layerstore/format/keys.h"
#include "layerstore/gc/pins.h"
#include "layerstore/publish/publish.h"
#include "layerstore/records/gc_protocol.h"
#include "layerstore/verify/verify.h"
#include "tests/layerstore/backends/simulated_store.h"
#include "tests/support/errors.h"
#include "tests/support/random_tree.h"

namespace dsec {
namespace {

using namespace std::string_literals;
using std::chrono::days;
using std::chrono::hours;
using testing::ElementsAre;
using testing::IsEmpty;

TarEntry File(int seed, size_t size = 50'000) {
  return TarFile(std::to_string(seed), RandomBytes(seed, size));
}

class Collector : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(store_->Problems(), ""); }

  // Runs the collector daily, for long enough that all present garbage must be gone.
  void CollectForDays(int count = 11) {
    for (int day = 0; day < count; ++day) {
      store_->Pass(hours(26));
      store_->Collect();
    }
  }
  bool IsWhole(const Digest& digest) {
    return Verify(store_, {.names = {LayerRef(digest)}, .with_fsck = false}).damage.empty();
  }
  // A process that does `action` just before its first such operation.
  std::shared_ptr<SimulatedStore> Interrupted(const std::string& operation,
                                              const std::string& folder,
                                              const std::function<void()>& action) {
    return store_->View([=, this](std::string_view now, const std::string& key) {
      if (now == operation && key.starts_with(folder) && !interrupted_.exchange(true)) action();
    });
  }
  // A layer with no name, older than the grace period.
  Digest MakeOldGarbage(const std::vector<TarEntry>& entries) {
    const Digest digest = store_->Build("base/garbage:1", entries);
    store_->Remove("base/garbage:1");
    store_->Pass(days(8));
    return digest;
  }

  const std::shared_ptr<SimulatedStore> store_ = SimulatedStore::New();
  std::atomic<bool> interrupted_ = false;
};

TEST_F(Collector, ContentOutlivesItsNameByTheGracePeriodAndPacksDieInTwoSteps) {
  const Digest layer = store_->Build("base/a:1", {File(1)});
  store_->Compose("env/a:1", "base/a:1");
  store_->Pass(days(30));
  store_->Remove("base/a:1");
  store_->Remove("env/a:1");
  store_->Pass(days(6));
  store_->Collect();
  EXPECT_TRUE(IsWhole(layer));

  store_->Pass(hours(25));
  CollectReport report = store_->Collect();
  EXPECT_EQ(report.deleted_manifests.count, 2);
  EXPECT_EQ(report.condemned_packs.count, 1);
  store_->Pass(hours(23));
  EXPECT_EQ(store_->Collect().deleted_packs.count, 0);
  store_->Pass(hours(3));
  EXPECT_EQ(store_->Collect().deleted_packs.count, 1);
  EXPECT_THAT(store_->List(""),
              testing::Each(testing::AnyOf("dsec-store", testing::StartsWith("index/"))));
}

TEST_F(Collector, EnvironmentsPinsSnapshotsAndMovedNamesHoldTheirLayers) {
  const Digest in_environment = store_->Build("base/a:1", {File(1)});
  store_->Compose("env/a:1", "base/a:1");
  const Digest pinned = store_->Build("base/b:1", {File(2)});
  store_->Compose("env/b:1", "base/b:1");
  AddPin(*store_, {ReadRef(*store_, LayerRef::Parse("env/b:1"))});
  const Digest below = store_->Build("base/c:1", {File(3)});
  for (const char* name : {"base/a:1", "base/b:1", "env/b:1"}) store_->Remove(name);
  store_->Put(store_->List(keys::kPins).at(0), "damage");
  store_->BuildSnapshot("snapshot/s:1", "base/c:1");
  store_->Remove("base/c:1");
  CollectForDays();
  const auto damaged = store_->Clone();
  damaged->Delete(keys::Locations(below));
  EXPECT_FAILS(kNotFound, "nothing was deleted", damaged->Collect());
  EXPECT_NE(damaged->Problems(), "");
  EXPECT_TRUE(IsWhole(in_environment) && IsWhole(pinned) && IsWhole(below));

  RemovePin(*store_, ReadPins(*store_).at(0));
  const Digest moved = store_->Build("base/d:latest", {File(4)});
  store_->Build("base/d:latest", {File(5)});
  CollectForDays(5);
  EXPECT_TRUE(IsWhole(pinned) && IsWhole(moved));
  CollectForDays();
  EXPECT_FALSE(IsWhole(pinned) || IsWhole(moved));
}

TEST_F(Collector, MostlyDeadPacksAreRepackedOnce) {
  store_->Build("base/a:1", {File(1, 900'000), File(2), File(3)});
  store_->Build("base/a:2", {File(2), File(3)});
  store_->Build("base/a:3", {File(3)});
  std::vector<TarEntry> tiny;
  for (int seed = 10; seed < 200; ++seed) tiny.push_back(File(seed, 4));
  store_->Build("base/tiny:1", tiny);
  store_->Remove("base/a:1");
  CollectForDays();
  EXPECT_LT(store_->BytesUnder(keys::kPacks), 110'000);
  const std::vector<std::string> packs = store_->List(keys::kPacks);
  CollectForDays(3);
  store_->Build("base/other:1", {File(2), File(4, 0)});
  EXPECT_EQ(store_->List(keys::kPacks), packs);
}

TEST_F(Collector, ADryRunForetellsAndChangesNothing) {
  store_->Build("base/a:1", {File(1, 900'000), File(2)});
  store_->Build("base/a:2", {File(2)});
  store_->Remove("base/a:1");
  MakeOldGarbage({File(3)});
  for (const Duration grace : {Duration(0), Duration(days(7))}) {
    const auto reader = store_->View([](std::string_view operation, const std::string&) {
      EXPECT_THAT(operation, testing::AnyOf("read", "size", "scan"));
    });
    CollectOptions options = reader->CollectorOptions();
    options.grace = grace;
    options.dry_run = true;
    const CollectReport foretold = CollectGarbage(*reader, options);
    const CollectReport done = store_->Clone()->Collect(grace);
    EXPECT_EQ(done.deleted_packs.count + done.condemned_packs.count, 2);
    for (const auto tally : {&CollectReport::deleted_packs, &CollectReport::condemned_packs,
                             &CollectReport::deleted_manifests, &CollectReport::repacked_packs}) {
      EXPECT_EQ((foretold.*tally).count, (done.*tally).count);
    }
  }
}

TEST_F(Collector, NothingIsDeletedUnlessAllInUseCanBeRead) {
  const Digest layer = store_->Build("base/a:1", {File(1)});
  MakeOldGarbage({File(2)});
  const std::string ref = "refs/base/a/_v/1";
  for (const std::string& key : {ref, ref + "~", keys::Manifest(layer), keys::Locations(layer)}) {
    const auto damaged = store_->Clone();
    damaged->Put(key, "damage");
    const std::vector<std::string> before = damaged->List("");
    EXPECT_THAT([&] { damaged->Collect(Duration(0)); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("nothing was deleted")))
        << key;
    EXPECT_EQ(damaged->List(""), before);
  }
  const auto cut_off = Interrupted("read", ref, [] { Fail(ErrorKind::kUnavailable, "an outage"); });
  EXPECT_FAILS(kUnavailable, "nothing was deleted", cut_off->Collect(Duration(0)));
  EXPECT_FAILS(kFailed, "not a store", SimulatedStore::New()->Collect());
}

TEST_F(Collector, KeysThatItDoesNotKnowAreLeftAlone) {
  MakeOldGarbage({File(1)});
  const std::vector<std::string> foreign = {"future/x",          "hints/x",
                                            "profiles/layers/x", "layers/ab/notes",
                                            "manifests/README",  "packs/ab/x"};
  for (const std::string& key : foreign) store_->Put(key, "");
  store_->Collect(Duration(0));
  EXPECT_THAT(store_->List(""), testing::IsSupersetOf(foreign));
}

TEST_F(Collector, AFullStoreCanBeEmptied) {
  store_->Build("base/a:1", {File(1, 900'000), File(2)});
  store_->Build("base/a:2", {File(2)});
  store_->Remove("base/a:1");
  MakeOldGarbage({File(3)});
  const auto full = store_->View([](std::string_view operation, const std::string&) {
    if (operation == "put" || operation == "create") throw SystemError(ENOSPC, "cannot write");
  });
  const CollectReport report = full->Collect(Duration(0));
  EXPECT_EQ(report.deleted_packs.count, 1);
  EXPECT_EQ(report.deleted_manifests.count, 2);
  EXPECT_THAT(report.warnings, testing::Contains(testing::HasSubstr("No space")));
}

TEST_F(Collector, ABuilderThatSharesAPackAsItIsCondemnedCopiesFromIt) {
  MakeOldGarbage({File(1)});
  const std::vector<std::string> old_packs = store_->List(keys::kPacks);
  Interrupted("put", "layers/", [&] {
    EXPECT_EQ(store_->Collect().condemned_packs.count, 1);
  })->Build("base/b:1", {File(1), File(2, 0)});
  CollectForDays();
  EXPECT_TRUE(interrupted_);
  EXPECT_THAT(store_->List(keys::kPacks),
              testing::AllOf(testing::SizeIs(1), testing::Ne(old_packs)));
}

TEST_F(Collector, ASnapshotIsNotPublishedOnABaseThatIsBeingDeleted) {
  const Digest base = MakeOldGarbage({File(1)});
  store_->Put("condemned/x", EncodeSealed(CondemnedList{store_->Now(), {}, {base}}));
  EXPECT_FAILS(kUnavailable, "garbage collection",
               store_->BuildSnapshot("snapshot/s:1", base.ToString()));
  store_->Delete("condemned/x");
  const auto late = Interrupted("put", "layers/", [&] { store_->Delete(keys::Manifest(base)); });
  EXPECT_FAILS(kNotFound, "missing", late->BuildSnapshot("snapshot/s:1", base.ToString()));
  EXPECT_THAT(store_->List(keys::kRefs), IsEmpty());
}

TEST_F(Collector, ASnapshotTakesItsBaseOutOfCondemnedPacks) {
  const Digest base = MakeOldGarbage({File(1)});
  const PackId pack = *keys::PackOf(store_->List(keys::kPacks).at(0));
  store_->Put("condemned/x", EncodeSealed(CondemnedList{store_->Now(), {pack}}));
  store_->BuildSnapshot("snapshot/s:1", base.ToString());
  store_->Delete(keys::Pack(pack));  // A verdict from before the snapshot would do this.
  EXPECT_TRUE(IsWhole(base));
}

TEST_F(Collector, ALeaseHoldsWhateverTheGraceUntilItsNodeFallsSilent) {
  const Digest layer = MakeOldGarbage({File(1)});
  const LayerRef name = LayerRef::Parse("base/garbage:1").PinnedTo(layer);
  const std::string lease =
      EncodeSealed(StoreLease{store_->Now(), "node-7", {{name, "a sandbox"}}});
  store_->Put(keys::kLeases + "7"s, lease);
  const CollectReport report = store_->Collect(Duration(0));
  EXPECT_THAT(report.spared, ElementsAre(testing::FieldsAre(name, "node-7", "a sandbox",
                                                            testing::Gt(store_->Now()))));
  EXPECT_EQ(report.spared_bytes, 50'000);
  CollectForDays(6);
  EXPECT_TRUE(IsWhole(layer));
  CollectForDays(3);
  EXPECT_THAT(store_->List(""),
              testing::Each(testing::AnyOf("dsec-store", testing::StartsWith("index/"))));
}

// Before it deletes anything, format 1 decodes every object among the tombstones, and takes the key
// of every pin for a digest. It gives up on any error that is not a loss.
TEST_F(Collector, OneOfFormat1RefusesLeasesAndPins) {
  EXPECT_THAT(keys::kLeases, testing::StartsWith(keys::kTombstones));
  EXPECT_FAILS(kFailed, "upgrade DSec", DecodeSealed<Tombstone>(EncodeSealed(StoreLease{})));
  AddPin(*store_, {Ref::Now(LayerRef(store_->Build("base/a:1", {})))});
  const std::string key = store_->List(keys::kPins).at(0);
  EXPECT_FAILS(kUsage, "not a digest",
               Digest::Parse("sha256:" + key.substr(std::strlen(keys::kPins))));
}

TEST_F(Collector, APinOfFormat1HoldsUntilItIsRemoved) {
  const Digest layer = MakeOldGarbage({File(1)});
  const LayerRef name = LayerRef::Parse("base/garbage:1").PinnedTo(layer);
  store_->Put(keys::kPins + layer.Hex(), Seal({"pn", "pin"}, EncodeFields(name) + "\5"));
  CollectForDays();
  EXPECT_TRUE(IsWhole(layer));
  RemovePin(*store_, FindPins(ReadPins(*store_), ParseEnvironment("base/garbage:1")).at(0));
  store_->Collect(Duration(0));
  EXPECT_THAT(store_->List(keys::kPacks), IsEmpty());
}

TEST_F(Collector, ARefThatArrivesJustAfterTheListSavesItsLayer) {
  const Digest layer = MakeOldGarbage({File(1)});
  // The writer has made its last check, and its ref is on its way.
  SecureTarget(*store_, Ref::Now(LayerRef(layer)));
  CollectOptions options = store_->CollectorOptions();
  options.wait = [&](Duration) {
    WriteRef(*store_, Ref::Now(LayerRef::Parse("base/late:1").PinnedTo(layer)), false);
  };
  EXPECT_EQ(CollectGarbage(*store_, options).condemned_packs.count, 1);
  CollectForDays();
  EXPECT_TRUE(IsWhole(layer));
  EXPECT_THAT(store_->List(keys::kCondemned), IsEmpty());
}

TEST_F(Collector, ALayerCannotBeNamedWhileItIsBeingDeleted) {
  const Digest layer = MakeOldGarbage({File(1)});
  const auto tag = [&] { TagLayer(*store_, LayerRef::Parse("base/late:1"), layer, false); };
  Interrupted("delete", "manifests/", [&] {
    EXPECT_FAILS(kUnavailable, "garbage collection", tag());
  })->Collect();
  EXPECT_TRUE(interrupted_);
  EXPECT_FAILS(kNotFound, "missing", tag());
  EXPECT_EQ(store_->Build("base/late:1", {File(1)}), layer);
  CollectForDays();
}

TEST_F(Collector, ANameThatMovesBehindTheScanIsNotMissed) {
  const Digest layer = store_->Build("base/z:1", {File(1)});
  for (const char* name : {"base/m:1", "base/n:1"}) store_->Build(name, {});
  store_->Pass(days(8));
  Interrupted("scan", "refs/base/n", [&] {
    TagLayer(*store_, LayerRef::Parse("base/a:1"), layer, false);
    store_->Remove("base/z:1");
  })->Collect(std::chrono::seconds(1));
  EXPECT_TRUE(interrupted_);
  EXPECT_TRUE(IsWhole(layer));
}

TEST_F(Collector, ASlowCollectorDoesNotDeleteWhatAnotherHasSpared) {
  const Digest layer = store_->Build("base/a:1", {File(1)});
  const PackId pack = *keys::PackOf(store_->List(keys::kPacks).at(0));
  store_->Put("condemned/x", EncodeSealed(CondemnedList{store_->Now(), {pack}}));
  store_->Remove("base/a:1");
  store_->Pass(days(2));
  // A collector with a short grace finds the pack dead. Another, with a long grace, spares the
  // pack, which is then reused.
  Interrupted("create", "verdicts/", [&] {
    store_->Collect(days(7));
    TagLayer(*store_, LayerRef::Parse("base/b:1"), layer, false);
  })->Collect(hours(1));
  EXPECT_TRUE(interrupted_);
  CollectForDays();
  EXPECT_TRUE(IsWhole(layer));
}

TEST_F(Collector, ACollectorThatStallsPastItsListDeletesNoLayer) {
  MakeOldGarbage({File(1)});
  CollectOptions options = store_->CollectorOptions();
  options.wait = [&](Duration) { store_->Pass(kManifestHold); };
  EXPECT_FAILS(kFailed, "run this again", CollectGarbage(*store_, options));
  EXPECT_EQ(store_->List(keys::kManifests).size(), 1);
}

}  // namespace
}  // namespace dsec
