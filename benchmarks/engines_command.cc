// `dsec-bench engines`: DSec under the tools that users already have.
#include "benchmarks/baselines/docker.h"
#include "benchmarks/commands.h"
#include "benchmarks/harness/run_options.h"
#include "benchmarks/suites/engines/suites.h"

namespace dsec {
namespace {

struct EnginesArguments {
  std::optional<std::string> tar;
  std::optional<std::string> large_tar;
  Words only;
  RunOptions options;
};

int MeasureEngines(const EnginesArguments& arguments) {
  if (!arguments.tar)
    Fail(ErrorKind::kUsage, "give the reference image with --tar; docs/benchmark.md makes it");
  Session session = arguments.options.OpenSession();
  IsolateForEngines();
  const Path work = arguments.options.WorkDirectory(session);
  Report report{.title = "Container engines; near is 1 ms and 1 GB/s, far is 20 ms and 100 MB/s"};
  Workload workload(session, *arguments.tar, work, "store", {PyJob()});
  AddDockerSuite(report.plan, workload, 0.2);
  AddDockerDiskSuite(report.plan, workload);
  AddHarborSuite(report.plan, workload);
  std::optional<Workload> large;
  if (arguments.large_tar) {
    AddDockerSuite(
        report.plan,
        large.emplace(session, *arguments.large_tar, work, "large", std::vector{TorchJob()}), 0.1);
  }
  report.plan.Keep(arguments.only);
  arguments.options.RunAndPrint(session, report, [](const Trial& trial) {
    return trial.group.find('/') != std::string::npos;
  });
  return 0;
}

}  // namespace

void DefineEngines(Command program) {
  Command command = program.Subcommand("engines", "Measure Docker on DSec, and Harbor on both");
  auto& arguments = command.State<EnginesArguments>();
  command.Option("--tar", "FILE", arguments.tar, "The reference image, as a plain tar");
  command.Option("--large-tar", "FILE", arguments.large_tar, "The large image, for the job torch");
  command.Option("--only", "NAME,...", arguments.only, "Only these figures or trials");
  arguments.options.AddTo(command);
  command.OnRun([&arguments] { return MeasureEngines(arguments); });
}

}  // namespace dsec
