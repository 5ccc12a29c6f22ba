// Measures giving thousands of environments a new toolkit.
#include "benchmarks/harness/trial_store.h"
#include "benchmarks/harness/variants.h"
#include "benchmarks/suites/tasks/suites.h"

namespace dsec {
namespace {

constexpr size_t kEnvironments = 2000;

// Every environment has a workspace of its own, between the image and a toolkit.
class TaskStore {
 public:
  explicit TaskStore(Workload& workload) : store_(workload.session().scratch()) {
    store_.Build("base/tasks:1", workload.tar());
    for (const size_t version : {1, 2})
      BuildFile(fmt::format("toolkit/agent:{}", version), "opt/agent", version);
    for (size_t i = 0; i < kEnvironments; ++i) {
      BuildFile(fmt::format("workspace/task-{}:1", i), "testbed/task", 10 + i);
      Compose(i, "toolkit/agent:1", "1");
    }
  }

  Sample ComposeEach() {
    const std::string version = RandomHex(4);
    Sample sample;
    for (size_t i = 0; i < kEnvironments; ++i) sample.Then(Compose(i, "toolkit/agent:2", version));
    return sample;
  }

  Sample Replace() {
    const double before = BytesUnder(store_.path() / "packs");
    Sample sample =
        Measure(store_.Command({"mkdsec-layer", "replace", "toolkit/agent:1", "toolkit/agent:2",
                                "env/task-*:1", "--as-version", RandomHex(4)}));
    sample.details["pack_bytes"] = BytesUnder(store_.path() / "packs") - before;
    return sample;
  }

 private:
  void BuildFile(const std::string& layer, const std::string& path, size_t seed) {
    Launch launch = BuildCommand(store_.path(), layer, "-");
    launch.feed = [&](int fd) {
      WriteFiles(1, [&](size_t) { return std::pair(path, SeededBytes(seed, kKiB)); }, fd);
    };
    Measure(launch);
  }

  Sample Compose(size_t task, const std::string& toolkit, const std::string& version) {
    return Measure(
        store_.Command({"mkdsec-layer", "compose", fmt::format("env/task-{}:{}", task, version),
                        "base/tasks:1", fmt::format("workspace/task-{}:1", task), toolkit}));
  }

  const TrialStore store_;
};

}  // namespace

void AddReplaceSuite(Plan& plan, Workload& workload) {
  const auto store = [&workload,
                      made = std::make_shared<std::optional<TaskStore>>()]() -> TaskStore& {
    return *made ? **made : made->emplace(workload);
  };
  plan.trials.insert(plan.trials.end(),
                     {{"recompose", "replace", [store] { return store().Replace(); }},
                      {"recompose", "compose", [store] { return store().ComposeEach(); }}});
  plan.figures.push_back({"replace.time",
                          "replace over 2,000 environments / 2,000 runs of compose",
                          {"recompose/replace", "recompose/compose"},
                          AtMost(0.2)});
  plan.figures.push_back({"replace.packs",
                          "The packs that it wrote",
                          {"recompose/replace"},
                          DetailAtMost("pack_bytes", 0, Unit::kBytes)});
}

}  // namespace dsec
