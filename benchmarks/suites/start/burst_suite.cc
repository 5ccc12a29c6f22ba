// Measures many sandboxes that start at once on one cold node.
#include <fmt/core.h>

#include <deque>
#include "base/text.h"
#include "benchmarks/harness/variants.h"
#include "benchmarks/suites/start/suites.h"

namespace dsec {
namespace {

constexpr size_t kBurstSandboxes = 64;
constexpr size_t kBurstWorkspaces = 16;

// Each sandbox runs py from its own workspace, and all share one base layer.
Sample RunWorkspaces(Workload& workload) {
  Words environments;
  for (size_t i = 0; i < kBurstWorkspaces; ++i) {
    const TemporaryDirectory source(workload.session().scratch());
    MakeDirectories(source.path() / "workspace");
    WriteFile(source.path() / "workspace/task.py",
              fmt::format("{}\nprint({})\n", PyJob().command.back(), i));
    environments.push_back(workload.Environment() + "," +
                           workload.Layer(fmt::format("workspace/task{}:1", i), source.path()));
  }
  const Shape near = ParseShape("near");
  Node node(workload.session(), workload.Store(near), Profiles::kIgnored);
  return workload.session().CountTraffic(near, [&] {
    Sample sample = MeasureTogether(kBurstWorkspaces, [&](size_t i) {
      return node.Run(environments[i],
                      {"task", {"python3", "/workspace/task.py"}, fmt::format("{}\n", i)});
    });
    return sample.Beside(node.Stop());
  });
}

// Writes a small project, whose files are in no other task's workspace.
void WriteTask(size_t task, const Path& root) {
  constexpr size_t kModules = 40;
  MakeDirectories(root / "workspace/project");
  std::string main = PyJob().command.back() + "\n";
  for (size_t i = 0; i < kModules; ++i) {
    WriteFile(root / fmt::format("workspace/project/m{}.py", i),
              fmt::format("data = '{}'\n", ToHex(SeededBytes(task * kModules + i, 8 * kKiB))));
    if (i % 4 == 0) main += fmt::format("import project.m{}\n", i);
  }
  WriteFile(root / "workspace/task.py", fmt::format("{}print({})\n", main, task));
}

Job TaskJob(size_t task) {
  return {"task", {"python3", "/workspace/task.py"}, fmt::format("{}\n", task)};
}

Sample RunTasks(Workload& workload) {
  workload.RecordProfiles();
  Words environments;
  for (size_t i = 0; i < kBurstSandboxes; ++i) {
    const TemporaryDirectory source(workload.session().scratch());
    WriteTask(i, source.path());
    environments.push_back(workload.Environment() + "," +
                           workload.Layer(fmt::format("workspace/project{}:1", i), source.path()));
  }
  const Shape near = ParseShape("near");
  Node node(workload.session(), workload.Store(near), Profiles::kUsed);
  return workload.session().CountTraffic(near, [&] {
    Sample sample = MeasureTogether(
        kBurstSandboxes, [&](size_t i) { return node.Run(environments[i], TaskJob(i)); });
    return sample.Beside(node.Stop());
  });
}

Sample RunTasksNatively(Workload& workload) {
  workload.methods().Native({PyJob()});
  std::deque<Chroot> chroots;
  for (size_t i = 0; i < kBurstSandboxes; ++i)
    WriteTask(i,
              chroots.emplace_back(workload.session(), workload.Tree(), Chroot::Writes::kToOverlay)
                  .root());
  return MeasureTogether(kBurstSandboxes, [&](size_t i) { return chroots[i].Run(TaskJob(i)); });
}

}  // namespace

void AddBurstSuite(Plan& plan, Workload& workload) {
  plan.trials.push_back({"tasks", "dsec", [&] { return RunTasks(workload); }});
  plan.trials.push_back({"tasks", "native", [&] { return RunTasksNatively(workload); }});
  plan.figures.push_back({"burst.tasks",
                          "64 different workspaces at once on a cold node / unpacked trees",
                          {"tasks/dsec", "tasks/native"},
                          AtMost(1.3)});
  for (const Job& job : ReferenceJobs()) {
    const auto burst = [&] {
      return workload.methods().Lazy(ParseShape("near"), std::vector(kBurstSandboxes, job));
    };
    plan.trials.push_back(
        {.group = job.name + "/near", .way = "burst", .run = burst, .once = true});
    plan.figures.push_back({"burst." + job.name,
                            "Bytes that 64 sandboxes fetch / those of one",
                            {job.name + "/near/burst", job.name + "/near/lazy"},
                            AtMost(1.1, &Sample::fetched_bytes)});
  }
  plan.trials.push_back({.group = "py/near",
                         .way = "workspaces",
                         .run = [&] { return RunWorkspaces(workload); },
                         .once = true});
  plan.figures.push_back({"burst.workspaces",
                          "Sixteen workspaces on one base: fetches of each byte",
                          {"py/near/workspaces"},
                          [](const std::vector<Sample>& sides) {
                            const auto& details = sides[0].details;
                            return Verdict{
                                details.at("pack_bytes") / details.at("distinct_pack_bytes"), 1};
                          }});
}

}  // namespace dsec
