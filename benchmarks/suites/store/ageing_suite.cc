// Measures whether a store slows down as it gains versions or layers.
#include <fmt/core.h>

#include <atomic>
#include <cmath>

#include "base/thread_pool.h"
#include "benchmarks/harness/trial_store.h"
#include "benchmarks/harness/variants.h"
#include "benchmarks/suites/store/suites.h"

namespace dsec {
namespace {

constexpr int kVersions = 50;
constexpr size_t kSmallLayerBytes = 4 * kKiB;
constexpr size_t kSmallBuildBytes = 256 * kKiB;
// Each operation on a crowded store takes milliseconds, so a run is the median of several.
constexpr int kAgedRepeats = 9;

// A store that is filled when a trial first needs it.
using LazyStore = std::shared_ptr<std::optional<TrialStore>>;

LazyStore NoStoreYet() { return std::make_shared<std::optional<TrialStore>>(); }

Sample StartLastVersion(Workload& workload, const LazyStore& store, int first, const Shape& shape,
                        const Job& job) {
  Session& session = workload.session();
  const std::string key = fmt::format("from-version-{}", first);
  if (!*store) {
    store->emplace(session.scratch());
    for (int version = first; version <= kVersions; ++version) {
      (*store)->Build(fmt::format("base/dev:{}", version), "-", workload.Version(version));
    }
    session.Publish(key, (*store)->path());
    session.Settle();
  }
  Node node(session, session.Url(shape, key), Profiles::kIgnored);
  return session.CountTraffic(shape, [&] {
    Sample sample = node.Run(fmt::format("base/dev:{}", kVersions), job);
    return sample.Beside(node.Stop());
  });
}

// Builds a layer with new content. Unlike TrialStore::Build(), it does not measure the store's
// size, which would take most of the time.
Sample BuildSmall(const TrialStore& store, size_t size, const Words& flags = {}) {
  static std::atomic<uint64_t> count = 0;
  const uint64_t number = ++count;
  Launch build = BuildCommand(store.path(), fmt::format("workspace/task-{}:1", number), "-");
  build.command.insert(build.command.end(), flags.begin(), flags.end());
  const std::string bytes = SeededBytes(number, size);
  build.feed = [&](int fd) { WriteOneFile(bytes, fd); };
  return Measure(build);
}

const TrialStore& Crowded(Workload& workload, const LazyStore& store, size_t layers) {
  if (*store) return **store;
  const TrialStore& made = store->emplace(workload.session().scratch());
  made.Build("base/looked-at:1", "-", [](int fd) { WriteOneFile("text", fd); });
  // The layers share no content, so --fresh saves the time of searching for duplicates.
  ParallelFor(layers - 1, CoreCount() + 1,
              [&](size_t) { BuildSmall(made, kSmallLayerBytes, {"--fresh"}); });
  workload.session().Settle();
  return made;
}

Sample MedianOf(const std::function<Sample()>& run) {
  Series series;
  for (int i = 0; i < kAgedRepeats; ++i) series.samples.push_back(run());
  return series.Median();
}

Sample MountCold(Workload& workload, const TrialStore& store) {
  const Node node(workload.session(), store.path(), Profiles::kUsed);
  const Path target = workload.session().NewDirectory();
  const Sample sample =
      Measure(node.Command({"mount.dsec", "base/looked-at:1", target, "-o", "ro"}));
  const Mount mounted(target);
  return sample;
}

void AddCrowd(Plan& plan, Workload& workload) {
  using Step = std::function<Sample(const TrialStore&)>;
  const std::pair<std::string, Step> steps[] = {
      {"first-build",
       [](const TrialStore& store) {
         RemoveTree(store.builder_root());
         return BuildSmall(store, kSmallBuildBytes);
       }},
      {"build",
       [](const TrialStore& store) {
         return MedianOf([&] { return BuildSmall(store, kSmallBuildBytes); });
       }},
      {"mount",
       [&](const TrialStore& store) {
         return MedianOf([&] { return MountCold(workload, store); });
       }},
      {"inspect", [](const TrialStore& store) {
         return MedianOf([&] {
           return Measure(store.Command({"mkdsec-layer", "inspect", "base/looked-at:1"}));
         });
       }}};
  const std::pair<size_t, LazyStore> stores[] = {{10'000, NoStoreYet()}, {100, NoStoreYet()}};
  for (const auto& named : steps) {
    const std::string group = "crowd-" + named.first;
    for (const auto& sized : stores) {
      plan.trials.push_back(
          {group, std::to_string(sized.first), [&workload, sized, step = named.second] {
             return step(Crowded(workload, sized.second, sized.first));
           }});
    }
    const bool is_first = named.first == "first-build";
    plan.figures.push_back(
        {"crowd." + named.first,
         is_first ? "A machine's first build, which copies the index, with 10,000 layers / 100"
                  : "With 10,000 layers in the store / 100",
         {group + "/10000", group + "/100"},
         AtMost(is_first ? INFINITY : 1.5)});
  }
}

}  // namespace

void AddAgeingSuite(Plan& plan, Workload& workload) {
  const LazyStore aged = NoStoreYet();
  const LazyStore alone = NoStoreYet();
  for (const Shape& shape : ReferenceShapes()) {
    for (const Job& job : ReferenceJobs()) {
      const std::string group = GroupOf(job, shape);
      plan.trials.push_back(
          {group, "aged", [&, aged] { return StartLastVersion(workload, aged, 0, shape, job); }});
      plan.trials.push_back({group, "alone", [&, alone] {
                               return StartLastVersion(workload, alone, kVersions, shape, job);
                             }});
      plan.figures.push_back(
          {fmt::format("aged.{}.{}", shape.name, job.name),
           "With no profile, after 50 versions / the same tree in an empty store",
           {group + "/aged", group + "/alone"},
           AtMost(1.3)});
    }
  }
  AddCrowd(plan, workload);
}

}  // namespace dsec
