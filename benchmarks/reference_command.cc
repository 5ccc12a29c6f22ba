#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "benchmarks/commands.h"
#include "benchmarks/harness/run_options.h"
#include "benchmarks/suites/build/suites.h"
#include "benchmarks/suites/fleet/suites.h"
#include "benchmarks/suites/server/suites.h"
#include "benchmarks/suites/start/suites.h"
#include "benchmarks/suites/store/suites.h"

namespace dsec {
namespace {

struct ReferenceArguments {
  std::optional<std::string> tar;
  std::optional<std::string> large_tar;
  std::optional<std::string> images;
  Words only;
  bool list = false;
  bool is_short = false;
  RunOptions options;
};

Plan MakePlan(Workload& workload, Workload* large, const ReferenceArguments& arguments) {
  Plan plan;
  for (const auto add :
       {AddBuildSuite, AddScaleSuite, AddWarmSuite, AddColdSuite, AddNydusSuite, AddVariantSuite,
        AddBurstSuite, AddWeightsSuite, AddPaperSuite, AddSyncSuite, AddAgeingSuite}) {
    add(plan, workload);
  }
  AddFirstStartSuite(plan, workload, large);
  AddDedupSuite(plan, workload, arguments.images);
  const size_t divisor = arguments.is_short ? 10 : 1;
  AddApiSuite(plan, workload, divisor);
  AddLatencySuite(plan, workload);
  AddDensitySuite(plan, workload, divisor);
  AddCycleSuite(plan, workload, divisor);
  AddVmSuite(plan, workload, divisor);
  AddFleetSuite(plan, workload, divisor);
  AddSimulationSuite(plan, divisor);
  plan.Keep(arguments.only);
  // Sort by group, so that the trials which are compared run right after each other.
  Words groups;
  for (const Trial& trial : plan.trials) groups.push_back(trial.group);
  std::ranges::stable_sort(
      plan.trials, {}, [&](const Trial& trial) { return std::ranges::find(groups, trial.group); });
  return plan;
}

// Selects the trials for the chart: those that start one job from the reference image.
bool IsColdStart(const Trial& trial) {
  const Words others = {"next", "tenfold", "burst", "workspaces", "aged", "alone", "large"};
  return trial.group.find('/') != std::string::npos && std::ranges::count(others, trial.way) == 0;
}

int Reference(const ReferenceArguments& arguments) {
  if (!arguments.tar) {
    Fail(ErrorKind::kUsage, "give the reference image with --tar; docs/benchmark.md makes it");
  }
  Session session = arguments.options.OpenSession();
  const Path work = arguments.options.WorkDirectory(session);
  Workload workload(session, *arguments.tar, work, "store", ReferenceJobs());
  std::optional<Workload> large;
  if (arguments.large_tar)
    large.emplace(session, *arguments.large_tar, work, "large", std::vector{TorchJob(), PyJob()});
  Report report{
      .title = "The reference workload; near is 1 ms and 1 GB/s, far is 20 ms and 100 MB/s",
      .plan = MakePlan(workload, large ? &*large : nullptr, arguments)};
  if (arguments.list) {
    std::vector<Words> rows = {{"FIGURE", "TRIALS"}};
    for (const Figure& figure : report.plan.figures) {
      rows.push_back({figure.name, Join(figure.trials, " ")});
    }
    PrintTable(rows);
    return 0;
  }
  arguments.options.RunAndPrint(session, report, IsColdStart);
  return 0;
}

}  // namespace

void DefineReference(Command program) {
  Command command =
      program.Subcommand("reference", "Measure the reference workload against the targets");
  auto& arguments = command.State<ReferenceArguments>();
  command.Option("--tar", "FILE", arguments.tar, "The reference image, as a plain tar");
  command.Option("--large-tar", "FILE", arguments.large_tar,
                 "The large image, as a plain tar, for the job torch");
  command.Option("--images", "DIR", arguments.images,
                 "Tars of images that overlap, for deduplication");
  command.Option("--only", "NAME,...", arguments.only,
                 "Only these figures or trials; a name's beginning or a glob will do");
  command.Flag("--list", arguments.list, "List the figures and their trials, and run nothing");
  command.Flag("--short", arguments.is_short,
               "Fewer sandboxes in the figures of the server, VMs and the fleet");
  arguments.options.AddTo(command);
  command.OnRun([&arguments] { return Reference(arguments); });
}

}  // namespace dsec
