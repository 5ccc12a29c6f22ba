// Builds, syncs and collections that are killed, or run against each other. The store is simulated:
// a killed process is one whose every later operation fails, so that it cannot clean up.
#include <condition_variable>
#include <random>
#include <shared_mutex>

#include "base/thread_pool.h"
#include "layerstore/backends/store_list.h"
#include "layerstore/format/keys.h"
#include "layerstore/publish/publish.h"
#include "layerstore/sync/sync.h"
#include "tests/layerstore/backends/simulated_store.h"
#include "tests/support/errors.h"
#include "tests/support/random_tree.h"

namespace dsec {
namespace {

using std::chrono::days;
using std::chrono::hours;
using StorePtr = std::shared_ptr<SimulatedStore>;

TarEntry SmallFile(uint64_t seed, size_t size = 2000) {
  return TarFile(std::to_string(seed), RandomBytes(seed, size));
}

void SyncAll(ObjectStore& from, ObjectStore& to) {
  const SyncReport report = Sync(from, to, SelectForSync(from, {}, std::nullopt).refs, {});
  if (!report.failures.empty()) Fail("{}", report.failures[0].reason);
}

// Kills `job` at its first operation, then at its second, and so on until it ends by itself.
void KillAtEveryOperation(const StorePtr& start, const std::function<void(SimulatedStore&)>& job,
                          const std::function<void(SimulatedStore&)>& expect_finished) {
  for (int limit = 0;; ++limit) {
    SCOPED_TRACE(limit);
    const StorePtr store = start->Clone();
    std::atomic<int> operations = 0;
    BestEffort([&] {
      job(*store->View([&](std::string_view, const std::string&) {
        if (++operations > limit) Fail("killed");
      }));
    });
    if (IsStore(*store)) {
      ASSERT_EQ(store->Problems(), "");
    }
    job(*store);
    ASSERT_EQ(store->Problems(), "");
    expect_finished(*store);
    if (operations <= limit) {
      EXPECT_GT(limit, 15);
      return;
    }
  }
}

// Live layers, one in a mostly dead pack, and garbage at each stage of collection.
StorePtr UsedStore() {
  StorePtr store = SimulatedStore::New();
  store->Build("base/condemned:1", {SmallFile(1)});
  store->Remove("base/condemned:1");
  store->Pass(days(2));
  store->Build("base/a:1", {SmallFile(2, 20'000), SmallFile(3)});
  store->Build("base/a:latest", {SmallFile(3)});
  store->Compose("env/a:1", "base/a:latest");
  store->Remove("base/a:1");
  store->Pass(days(6));
  store->Collect();
  store->Pass(days(2));
  return store;
}

TEST(Killed, ABuild) {
  const auto build = [](SimulatedStore& store) {
    store.Build("base/a:latest", {SmallFile(1), SmallFile(2, 20'000), SmallFile(4)});
  };
  const StorePtr expected = SimulatedStore::New();
  build(*expected);
  const auto target = [](ObjectStore& store) {
    return ReadRef(store, LayerRef::Parse("base/a")).target();
  };
  for (const StorePtr& start : {SimulatedStore::New(), UsedStore()}) {
    KillAtEveryOperation(
        start, build, [&](SimulatedStore& store) { EXPECT_EQ(target(store), target(*expected)); });
  }
}

TEST(Killed, ASync) {
  const StorePtr from = SimulatedStore::New();
  from->Build("base/a:latest", {SmallFile(1), SmallFile(3), SmallFile(4)});
  from->Build("workspace/b:1", {SmallFile(4), SmallFile(5)});
  from->Compose("env/b:1", "base/a:latest,workspace/b:1");
  for (const StorePtr& start : {SimulatedStore::New(), UsedStore()}) {
    KillAtEveryOperation(
        start, [&](SimulatedStore& to) { SyncAll(*from, to); },
        [&](SimulatedStore& to) {
          for (const LayerRef& tag : ListTags(*from))
            EXPECT_EQ(ReadRef(to, tag).name, ReadRef(*from, tag).name);
        });
  }
}

TEST(Killed, ACollection) {
  for (const Duration grace : {Duration(0), Duration(days(7))}) {
    KillAtEveryOperation(
        UsedStore(), [&](SimulatedStore& store) { store.Collect(grace); },
        [&](SimulatedStore& store) {
          for (int day = 0; day < 3 && grace > Duration(0); ++day) {
            store.Pass(hours(26));
            store.Collect(grace);
          }
          EXPECT_EQ(store.Problems(), "");
          EXPECT_LT(store.BytesUnder(keys::kPacks), 2200);
          EXPECT_EQ(store.List(keys::kManifests).size(), 2);
          for (const char* folder : {keys::kCondemned, keys::kVerdicts, keys::kTombstones}) {
            EXPECT_THAT(store.List(folder), testing::IsEmpty());
          }
        });
  }
}

TEST(Racing, OfTwoBuildersOfOneVersionOneWinsAndTheOtherIsTold) {
  const StorePtr store = SimulatedStore::New();
  Digest winner;
  const StorePtr slow = store->View([&](std::string_view operation, const std::string& key) {
    if (operation == "create" && key.starts_with(keys::kRefs))
      winner = store->Build("base/a:1", {SmallFile(2)});
  });
  EXPECT_FAILS(kConflict, "already exists with other content",
               slow->Build("base/a:1", {SmallFile(1)}));
  EXPECT_EQ(ReadRef(*store, LayerRef::Parse("base/a:1")).target(), winner);
  EXPECT_EQ(store->Problems(), "");
}

// Pauses processes at seeded operations until others have made progress, and kills a few.
class Schedule {
 public:
  explicit Schedule(StorePtr store) : store_(std::move(store)) {}

  // Runs `job` as one process. It may lose a race and be told so, or be killed.
  void Run(uint64_t seed, const std::function<void(SimulatedStore&)>& job) {
    std::mt19937_64 random(seed);
    const bool doomed = random() % 5 == 0;
    bool killed = false;
    const StorePtr view = store_->View([&](std::string_view operation, const std::string&) {
      std::unique_lock lock(mutex_);
      ++operations_;
      advanced_.notify_all();
      const bool writes = operation == "put" || operation == "create" || operation == "delete";
      if (killed = killed || (doomed && random() % 40 == 0); killed) Fail("killed");
      if (random() % (writes ? 3 : 20) != 0) return;
      const uint64_t until = operations_ + random() % 150;
      advanced_.wait_for(lock, Duration(15), [&] { return operations_ >= until; });
    });
    BestEffort([&] { job(*view); });
  }

 private:
  const StorePtr store_;
  std::mutex mutex_;
  std::condition_variable advanced_;
  uint64_t operations_ = 0;
};

class RandomSchedule : public testing::TestWithParam<uint64_t> {};

TEST_P(RandomSchedule, LeavesEveryPublishedLayerWhole) {
  std::mt19937_64 random(GetParam());
  // Few contents, so that writers keep meeting chunks and manifests that are garbage.
  const auto content = [](uint64_t number) {
    return std::vector{SmallFile(number % 3, 20'000), SmallFile(3 + number % 2),
                       SmallFile(5 + number % 6)};
  };
  const StorePtr store = SimulatedStore::New();
  PrepareStore(*store);
  const StorePtr source = SimulatedStore::New();
  for (uint64_t i = 0; i < 6; ++i) source->Build(fmt::format("base/synced:{}", i), content(i));
  const std::vector<Ref> synced = SelectForSync(*source, {}, std::nullopt).refs;

  // The protocol assumes that a writer's last check and its ref are under ten minutes apart.
  std::shared_mutex publishing;
  const auto act = [&](SimulatedStore& view, uint64_t kind, uint64_t number) {
    if (kind < 2) {
      CollectOptions options = view.CollectorOptions();
      options.grace = hours(number % 2 == 0 ? 1 : 40);
      options.wait = [&](Duration pause) {
        const std::scoped_lock lock(publishing);
        view.Pass(pause);
      };
      CollectGarbage(view, options);
      return;
    }
    const std::shared_lock lock(publishing);
    const Ref& ref = synced[number % 6];
    if (kind == 2) Sync(*source, view, {ref}, {});
    if (kind == 3) TagLayer(view, LayerRef::Parse("base/tagged"), ref.target(), false);
    if (kind == 4) view.Build("base/built", content(number));
    if (kind == 5) view.Build("base/small", {content(number)[1]});
  };

  Schedule schedule(store);
  size_t names_checked = 0;
  for (int day = 0; day < 14; ++day) {
    // Each process has a seed, a kind and a number. The first is always a collector.
    std::array<std::array<uint64_t, 3>, 4> processes{};
    for (auto& process : processes) process = {random(), random() % 6, random()};
    processes[0][1] = 0;
    ParallelFor(processes.size(), processes.size(), [&](size_t i) {
      schedule.Run(processes[i][0],
                   [&](SimulatedStore& view) { act(view, processes[i][1], processes[i][2]); });
    });
    ASSERT_EQ(store->Problems(), "") << "day " << day;
    for (const LayerRef& tag : ListTags(*store)) {
      ++names_checked;
      if (random() % 3 != 0) store->Remove(tag.Label());
    }
    store->Pass(hours(26));
  }
  EXPECT_GT(names_checked, 5);
  store->Collect();
  SyncAll(*source, *store);
  EXPECT_EQ(store->Problems(), "");
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomSchedule, testing::Range<uint64_t>(1, 7));

}  // namespace
}  // namespace dsec
