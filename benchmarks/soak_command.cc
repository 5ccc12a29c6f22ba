#include "benchmarks/commands.h"
#include "benchmarks/harness/run_options.h"
#include "benchmarks/suites/soak/soak.h"

namespace dsec {
namespace {

struct SoakArguments {
  Words only;
  bool is_short = false;
  RunOptions options;
};

int Soak(const SoakArguments& arguments) {
  Session session = arguments.options.OpenSession();
  Report report{.title = "A node under kills, scans, many mounts and corruption"};
  for (const auto add : {AddKillSoak, AddCacheSoak, AddMountSoak, AddCorruptionSoak})
    add(report.plan, session, arguments.is_short ? 10 : 1);
  report.plan.Keep(arguments.only);
  arguments.options.RunAndPrint(session, report, [](const Trial&) { return true; });
  return 0;
}

}  // namespace

void DefineSoak(Command program) {
  Command command =
      program.Subcommand("soak", "Check that a node stays right and bounded under abuse");
  auto& arguments = command.State<SoakArguments>();
  command.Option("--only", "NAME,...", arguments.only, "Only kills, cache, mounts or corruption");
  command.Flag("--short", arguments.is_short, "A tenth of the sizes, and fewer rounds");
  arguments.options.AddTo(command);
  command.OnRun([&arguments] { return Soak(arguments); });
}

}  // namespace dsec
