// Measures how much many sandboxes fetch in total when they start at once on one cold node.
#include <fmt/core.h>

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

}  // namespace

void AddBurstSuite(Plan& plan, Workload& workload) {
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
