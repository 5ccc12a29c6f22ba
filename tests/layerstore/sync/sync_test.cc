// Tests syncing, choosing within a budget, and repairing, between simulated stores.
#include "layerstore/sync/sync.h"

#include <random>

#include "layerstore/format/keys.h"
#include "layerstore/format/profile.h"
#include "layerstore/format/sha256.h"
#include "layerstore/gc/name_patterns.h"
#include "layerstore/read/profile_store.h"
#include "layerstore/sync/budget.h"
#include "layerstore/verify/verify.h"
#include "tests/layerstore/backends/simulated_store.h"
#include "tests/support/errors.h"
#include "tests/support/random_tree.h"

namespace dsec {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TarEntry LargeFile(int seed, size_t size = 100'000) {
  return TarFile(std::to_string(seed), RandomBytes(seed, size));
}

std::vector<std::string> NamesIn(ObjectStore& store) {
  std::vector<std::string> names;
  for (const LayerRef& tag : ListTags(store)) names.push_back(tag.Label());
  return names;
}

class Syncing : public testing::Test {
 protected:
  SyncReport Run(const std::vector<SyncRequest>& requests = {}, const SyncOptions& options = {}) {
    return Sync(*from_, *to_, SelectForSync(*from_, requests, std::nullopt).refs, options);
  }
  VerifyReport Repair() { return Verify(from_, {.repair_from = to_, .with_fsck = false}); }

  std::shared_ptr<SimulatedStore> from_ = SimulatedStore::New();
  std::shared_ptr<SimulatedStore> to_ = SimulatedStore::New();
};

TEST_F(Syncing, CopiesOnlyWhatIsLackingAndEachChunkOnce) {
  to_->Build("toolkit/unrelated:1", {LargeFile(1)});
  from_->Build("base/a:1", {LargeFile(1), LargeFile(2), LargeFile(3)});
  from_->Build("workspace/b:1", {LargeFile(3), LargeFile(4)});
  from_->Build("workspace/unasked:1", {LargeFile(5)});
  const Digest environment = from_->Compose("env/x:1", "base/a:1,workspace/b:1");
  const std::vector<std::string> before = to_->List("");
  EXPECT_EQ(Run({{"env/*"}}, {.dry_run = true}).totals.chunk_bytes, 300'000);
  EXPECT_EQ(to_->List(""), before);

  EXPECT_EQ(Run({{"env/*"}}).totals.chunk_bytes, 300'000);
  EXPECT_LT(to_->BytesUnder(keys::kPacks), 402'000);
  EXPECT_THAT(NamesIn(*to_), ElementsAre("env/x:1", "toolkit/unrelated:1"));
  EXPECT_EQ(ReadRef(*to_, LayerRef::Parse("env/x:1")).target(), environment);
  EXPECT_EQ(to_->Problems(), "");
}

TEST_F(Syncing, WithNothingToDoItReadsNoPackAndWritesNothing) {
  from_->Build("base/a:1", {LargeFile(1)});
  from_->Compose("env/x:1", "base/a:1");
  Run();
  const auto idle = [](std::string_view operation, const std::string& key) {
    EXPECT_TRUE(operation == "size" || operation == "scan" ||
                (operation == "read" && !key.starts_with("packs/")))
        << operation << " " << key;
  };
  from_ = from_->View(idle);
  to_ = to_->View(idle);
  EXPECT_EQ(Run().unchanged, 2);
}

TEST_F(Syncing, ProfilesFollowEvenLater) {
  const LayerRef layer =
      LayerRef::Parse("base/a:1").PinnedTo(from_->Build("base/a:1", {LargeFile(1)}));
  Run();
  const auto record = [&](SimulatedStore& store, uint64_t command, const std::string& stored) {
    const Trace trace{
        command, *layer.digest(), PackId::Random(), {{"1", 9}}, {{0, 0, {Sha256("abc"), 3, 3}}}};
    PackBuilder pack;
    pack.Add(Sha256("abc"), 3, stored);
    store.Put(keys::ProfilePack(trace.pack), std::move(pack).Finish());
    AddToProfile(store, layer, {{trace}});
  };
  record(*to_, 1, "abc");
  record(*from_, 2, "abc");
  record(*from_, 3, "bad");
  EXPECT_GT(Run().totals.profile_bytes, 0);
  for (const std::string& key : ProfileKeys(layer)) {
    EXPECT_THAT(ReadProfileAt(*to_, key).traces, ElementsAre(testing::Field(&Trace::command, 2),
                                                             testing::Field(&Trace::command, 1)));
  }
  EXPECT_EQ(to_->List(keys::kProfilePacks).size(), 2);
  EXPECT_EQ(Run().totals.profile_bytes, 0);
}

TEST_F(Syncing, DamageAndTakenVersionsFailAlone) {
  from_->Build("base/damaged:1", {LargeFile(1), LargeFile(2)});
  from_->Build("base/sharing:1", {LargeFile(2)});
  from_->Damage(LargeFile(1).data);
  from_->Build("base/taken:1", {LargeFile(3)});
  to_->Build("base/taken:1", {LargeFile(4)});
  from_->Build("base/moving:latest", {LargeFile(5)});
  to_->Build("base/moving:latest", {LargeFile(6)});
  const SyncReport report = Run();
  EXPECT_THAT(report.failures, ElementsAre(FieldsAre("base/damaged:1", HasSubstr("does not match")),
                                           FieldsAre("base/taken:1", HasSubstr("--force"))));
  EXPECT_EQ(report.published.size(), 2);
  EXPECT_THAT(NamesIn(*to_), ElementsAre("base/moving:latest", "base/sharing:1", "base/taken:1"));
  EXPECT_EQ(Run({{"base/taken:1"}}, {.force = true}).published.size(), 1);
  EXPECT_EQ(to_->Problems(), "");
}

TEST_F(Syncing, ASnapshotBringsWhatItStandsOn) {
  from_->Build("base/a:1", {LargeFile(1)});
  from_->BuildSnapshot("snapshot/s:1", "base/a:1");
  EXPECT_EQ(Run({{"snapshot/s:1"}}).totals.layers, 2);
  to_->Collect(Duration(0));
  EXPECT_EQ(Verify(to_, {.with_fsck = false}).checked_bytes, 100'000);
}

TEST_F(Syncing, ARepairWhoseUploadFailsChangesNoLayer) {
  for (const char* name : {"base/a:1", "base/b:1"})
    from_->Build(name, {LargeFile(1), TarFile(name)});
  Run();
  from_->Damage(LargeFile(1).data);
  from_ = from_->View([](std::string_view operation, const std::string& key) {
    if (operation == "put" && !key.starts_with("index/") && !key.starts_with("damage/")) {
      EXPECT_THAT(key, testing::StartsWith("packs/"));
      Fail("no room");
    }
  });
  EXPECT_THAT(Repair().damage,
              testing::Each(testing::Field(&VerifyReport::Damage::repaired, false)));
}

TEST_F(Syncing, ADigestArrivesAsAPin) {
  const Digest layer = from_->Build("base/a:1", {LargeFile(1)});
  Run({{layer.ToString()}});
  to_->Collect(Duration(0));
  EXPECT_EQ(Verify(to_, {.with_fsck = false}).checked_bytes, 100'000);
}

TEST_F(Syncing, AKilledSyncDoesNotCopyItsFinishedPacksAgain) {
  from_->Build("base/a:1", {LargeFile(1, 60 * kMiB)});
  const auto whole = to_;
  std::atomic<int> packs = 0;
  to_ = whole->View([&](std::string_view operation, const std::string& key) {
    if (operation == "put" && key.starts_with("packs/") && ++packs == 3) Fail("killed");
  });
  EXPECT_FAILS(kFailed, "killed", Run());
  EXPECT_THAT(NamesIn(*whole), IsEmpty());
  // Uploads overlap, so any of the three packs may be the one that was lost.
  const uint64_t finished = whole->BytesUnder("packs/");
  EXPECT_GT(finished, 35 * kMiB);
  EXPECT_LT(finished + Run().totals.chunk_bytes, 61 * kMiB);
  EXPECT_EQ(whole->Problems(), "");
}

TEST_F(Syncing, ABudgetCountsSharedBytesOnceAndHolds) {
  from_->Build("base/large:1", {LargeFile(1, 1'000'000)});
  from_->Build("base/lone:1", {LargeFile(2, 900'000)});
  std::vector<SyncRequest> requests = {{"base/lone:1", 50}};
  for (int i = 3; i < 7; ++i) {
    from_->Build(fmt::format("workspace/w:{}", i), {LargeFile(i, 50'000)});
    requests.push_back(
        {fmt::format("base/large:1,workspace/w:{}", i), static_cast<uint64_t>(5 * i)});
  }
  const SyncSelection selection = SelectForSync(*from_, requests, 1'190'000);
  EXPECT_EQ(selection.chosen_uses, 75);
  EXPECT_EQ(selection.asked_uses, 140);
  Sync(*from_, *to_, selection.refs, {});
  EXPECT_THAT(NamesIn(*to_),
              ElementsAre("base/large:1", "workspace/w:4", "workspace/w:5", "workspace/w:6"));
  EXPECT_THAT(to_->BytesUnder(""),
              testing::AllOf(testing::Le(selection.bytes), testing::Gt(1'150'000)));
  EXPECT_THAT(SelectForSync(*from_, requests, 1000).refs, IsEmpty());
}

TEST_F(Syncing, VerifyNamesEveryDamagedLayerAndFileAndMendsThem) {
  from_->Build("base/a:1", {LargeFile(1), LargeFile(2), TarHardLink("link", "2")});
  from_->Build("base/b:1", {TarFile("moved", LargeFile(2).data), LargeFile(3)});
  from_->Build("base/whole:1", {LargeFile(1)});
  from_->Compose("env/x:1", "base/a:1");
  Run();
  from_->Damage(LargeFile(2).data);
  const auto damaged = [](bool repaired) {
    return ElementsAre(
        FieldsAre("base/a:1", ElementsAre("env/x:1"), testing::SizeIs(1),
                  ElementsAre("/2", "/link"), repaired),
        FieldsAre("base/b:1", IsEmpty(), testing::SizeIs(1), ElementsAre("/moved"), repaired));
  };
  EXPECT_THAT(Verify(from_, {.with_fsck = false}).damage, damaged(false));
  EXPECT_THAT(Repair().damage, damaged(true));
  from_->Build("base/new:1", {LargeFile(1), LargeFile(2)});
  EXPECT_EQ(from_->Problems(), "");
}

TEST_F(Syncing, EveryObjectOfAnEnvironmentCanBeMended) {
  from_->Build("base/a:1", {LargeFile(1)});
  from_->Compose("env/x:1", "base/a:1");
  Run();
  const auto whole = from_;
  for (const char* folder : {keys::kRefs, keys::kManifests, keys::kLayers, keys::kPacks}) {
    for (const std::string& key : whole->List(folder)) {
      for (const bool lose : {false, true}) {
        if (lose && key.starts_with(keys::kRefs)) continue;
        from_ = whole->Clone();
        lose ? from_->Delete(key) : from_->Put(key, whole->Get(key).substr(0, 40));
        EXPECT_NE(from_->Problems(), "") << key;
        EXPECT_THAT(Repair().damage,
                    testing::Each(testing::Field(&VerifyReport::Damage::repaired, true)))
            << key;
        EXPECT_EQ(from_->Problems(), "") << key;
      }
    }
  }
}

TEST_F(Syncing, ARepairNeverCopiesDamage) {
  from_->Build("base/a:1", {LargeFile(1)});
  Run();
  from_->Damage(LargeFile(1).data);
  to_->Damage(LargeFile(1).data);
  EXPECT_THAT(Repair().damage.at(0).problems, testing::Contains(HasSubstr("not repaired")));
}

BudgetProblem RandomProblem(std::mt19937& random, uint32_t candidates, uint32_t bases) {
  BudgetProblem problem{.layer_count = candidates + bases};
  const auto below = [&](uint32_t limit) { return static_cast<uint32_t>(random() % limit); };
  for (uint32_t i = 0; i < candidates; ++i) {
    problem.candidates.push_back({below(100), {i, candidates + below(bases)}});
    problem.shares.push_back({1 + below(100), {i}});
    problem.shares.push_back({below(50), {i, candidates + below(bases)}});
  }
  for (uint32_t i = 0; i < bases; ++i) problem.shares.push_back({below(500), {candidates + i}});
  return problem;
}

// The bytes and the uses of some candidates, computed naively.
std::pair<uint64_t, uint64_t> Evaluate(const BudgetProblem& problem,
                                       const std::function<bool(size_t)>& is_chosen) {
  std::vector<bool> needed(problem.layer_count);
  uint64_t uses = 0;
  for (size_t i = 0; i < problem.candidates.size(); ++i) {
    if (!is_chosen(i)) continue;
    uses += problem.candidates[i].uses;
    for (const uint32_t layer : problem.candidates[i].layers) needed[layer] = true;
  }
  uint64_t bytes = 0;
  for (const auto& share : problem.shares) {
    if (std::ranges::any_of(share.layers, [&](uint32_t layer) { return needed[layer]; }))
      bytes += share.bytes;
  }
  return {bytes, uses};
}

TEST(Budget, SmallProblemsGetTheBestAnswer) {
  std::mt19937 random(1);
  for (int round = 0; round < 30; ++round) {
    const BudgetProblem problem = RandomProblem(random, 9, 3);
    const uint64_t budget = random() % 1200;
    uint64_t best = 0;
    for (unsigned set = 0; set < 1 << 9; ++set) {
      const auto [bytes, uses] = Evaluate(problem, [&](size_t i) { return (set >> i & 1) != 0; });
      if (bytes <= budget) best = std::max(best, uses);
    }
    const BudgetChoice choice = ChooseWithinBudget(problem, budget);
    EXPECT_THAT(choice, FieldsAre(testing::_, best, testing::Le(budget), true));
    EXPECT_EQ(Evaluate(problem, [&](size_t i) { return choice.chosen[i]; }),
              std::pair(choice.bytes, choice.uses));
  }
}

TEST(Budget, ALargeProblemPrefersABaseThatManyShare) {
  // Alone, each of the first thousand looks a hundred times worse than any of the others.
  BudgetProblem problem{.shares = {{10'000, {20'000}}}, .layer_count = 20'001};
  for (uint32_t i = 0; i < 20'000; ++i) {
    problem.candidates.push_back(i < 1000 ? BudgetProblem::Candidate{1, {i, 20'000}}
                                          : BudgetProblem::Candidate{2, {i}});
    problem.shares.push_back({i < 1000 ? 1U : 200U, {i}});
  }
  EXPECT_THAT(ChooseWithinBudget(problem, 11'400), FieldsAre(testing::_, 1004, 11'400, false));
}

TEST(SyncList, ReadsWhatPeopleAndSpreadsheetsSave) {
  for (const char* text :
       {"env/a:1 5\nbase/b,toolkit/c:2\n",
        "\xEF\xBB\xBF# uses\r\n\r\n env/a:1\t5 \r\nbase/b, toolkit/c:2 # one\r\n",
        "environment,uses\n\"env/a:1\",5\n\"base/b,toolkit/c:2\",1",
        "env/a:1;5.0\nbase/b,toolkit/c:2;1e+00\n",
        "      5 env/a:1\n      1 base/b,toolkit/c:2\n"}) {
    EXPECT_THAT(ParseSyncList(text, "list"),
                ElementsAre(FieldsAre("env/a:1", 5), FieldsAre("base/b,toolkit/c:2", 1)))
        << text;
  }
  for (const char* line : {"env/a:1 -5", "env/a:1 1,000", "env/a:1 many", "env/a:1 1.000",
                           "env/a:1,", "env/a:1,#REF!", "debian", "Env/A:1", "7"}) {
    EXPECT_FAILS(kFailed, "list, line 2", ParseSyncList(std::string("env/b\n") + line, "list"))
        << line;
  }
  EXPECT_FAILS(kFailed, "lists nothing", ParseSyncList("# none\n", "list"));
}

TEST(Retention, SparesTheNewestOfEachNameAndTheYoung) {
  std::vector<Ref> refs;
  for (const auto& [name, seconds, nanoseconds] : {std::tuple("base/a:10", 100, 2),
                                                   {"base/a:9", 100, 1},
                                                   {"base/a:new", 900, 0},
                                                   {"base/b:1", 5, 0}}) {
    refs.push_back(
        {LayerRef::Parse(name), seconds, std::nullopt, static_cast<uint32_t>(nanoseconds)});
  }
  const auto expired = [&](const Retention& retention) {
    std::string names;
    for (const Ref& ref : retention.Expired(refs, 1000)) names += ref.name.Label() + " ";
    return names;
  };
  EXPECT_EQ(expired({}), "base/a:9 base/a:10 base/a:new base/b:1 ");
  EXPECT_EQ(expired({.keep_last = 2}), "base/a:9 ");
  EXPECT_EQ(expired({.older_than = std::chrono::seconds(500)}), "base/a:9 base/a:10 base/b:1 ");
  EXPECT_EQ(expired({std::chrono::seconds(950), 1}), "");
}

}  // namespace
}  // namespace dsec
