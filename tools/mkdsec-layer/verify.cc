#include "layerstore/verify/verify.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "layerstore/gc/name_patterns.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"
#include "tools/mkdsec-layer/commands.h"

namespace dsec {
namespace {

struct VerifyArguments {
  std::vector<std::string> environments;
  std::optional<std::string> repair_from;
  bool no_fsck = false;
  bool json = false;
};

void PrintForPeople(const VerifyReport& report) {
  for (const VerifyReport::Damage& damage : report.damage) {
    fmt::print("{} {}\n", damage.repaired ? "repaired" : "damaged", damage.name);
    for (const auto& [label, lines] :
         {std::pair("used by", &damage.used_by), std::pair("problem", &damage.problems),
          std::pair("file", &damage.files)}) {
      for (const std::string& line : *lines) fmt::print("  {:8} {}\n", label, Printable(line));
    }
  }
  for (const std::string& note : report.notes) fmt::print("note: {}\n", note);
  fmt::print("checked {}, {} and {} of chunks\n", Counted(report.names, "name"),
             Counted(report.layers, "layer"), FormatSize(report.checked_bytes));
}

void PrintForPrograms(const VerifyReport& report) {
  Json damaged = Json::array();
  for (const VerifyReport::Damage& damage : report.damage) {
    damaged.push_back({{"name", damage.name},
                       {"used_by", damage.used_by},
                       {"problems", damage.problems},
                       {"files", damage.files},
                       {"repaired", damage.repaired}});
  }
  PrintJson({{"names", report.names},
             {"layers", report.layers},
             {"checked_bytes", report.checked_bytes},
             {"damaged", damaged},
             {"notes", report.notes}});
}

int RunVerify(const VerifyArguments& arguments, const Settings& settings) {
  const auto store = OpenStore(settings.stores.front());
  VerifyOptions options{.names = NameMatcher(*store).Expand(arguments.environments),
                        .with_fsck = !arguments.no_fsck};
  if (arguments.repair_from) options.repair_from = OpenStore(StoreLocation(*arguments.repair_from));
  ProgressLine progress;
  options.on_progress = [&](size_t done, size_t layers, uint64_t bytes) {
    if (progress.Due())
      progress.Show(fmt::format("{} of {} layers, {}", done, layers, FormatSize(bytes)));
  };
  const VerifyReport report = Verify(store, options);
  progress.Clear();
  (arguments.json ? PrintForPrograms : PrintForPeople)(report);
  const auto left = std::ranges::count(report.damage, false, &VerifyReport::Damage::repaired);
  if (left == 0) return 0;
  std::fflush(stdout);
  Fail("store {} has damage in {}; repair it with --repair-from {}, or build it again",
       store->Name(), Counted(left, "name"), arguments.repair_from ? "another store" : "STORE");
}

}  // namespace

void AddVerify(Command program) {
  Command command = program.Subcommand("verify", "Check every hash, and name what is damaged");
  auto& arguments = command.State<VerifyArguments>();
  command.Argument("ENV", arguments.environments,
                   "Names or patterns; by default all names and pins");
  command.Option("--repair-from", "STORE", arguments.repair_from,
                 "Repair damage with copies from this store");
  command.Flag("--no-fsck", arguments.no_fsck, "Do not run fsck.erofs");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return RunVerify(arguments, LoadSettings(flags)); });
}

}  // namespace dsec
