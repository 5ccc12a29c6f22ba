#include <nlohmann/json.hpp>

#include "base/error.h"
#include "layerstore/upkeep/collector.h"
#include "tools/common/interrupt.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"
#include "tools/mkdsec-layer/commands.h"

namespace dsec {
namespace {

struct GcArguments {
  std::optional<std::string> grace;
  bool dry_run = false;
  bool json = false;
};

void Print(const CollectReport& report, const GcArguments& arguments) {
  const auto done = [&](const char* verb) {
    return fmt::format("{}{}", arguments.dry_run ? "that would be " : "", verb);
  };
  const struct {
    const char* key;
    CollectReport::Tally tally;
    std::string meaning;
  } lines[] = {
      {"deleted_packs", report.deleted_packs, "packs " + done("deleted")},
      {"deleted_manifests", report.deleted_manifests, "layers and environments " + done("deleted")},
      {"deleted_other", report.deleted_other, "profiles, hints and leftovers " + done("deleted")},
      {"repacked_packs", report.repacked_packs, "mostly dead packs " + done("repacked")},
      {"condemned_packs", report.condemned_packs,
       "packs " + done("condemned") + ", for a run 25 hours later to delete"},
      {"young_packs", report.young_packs, "unused packs under 25 hours old, left for a later run"}};
  Json json = {{"dry_run", arguments.dry_run},
               {"freed_bytes", report.deleted_packs.bytes + report.deleted_manifests.bytes +
                                   report.deleted_other.bytes}};
  std::vector<std::vector<std::string>> rows;
  for (const auto& [key, tally, meaning] : lines) {
    json[key] = {{"count", tally.count}, {"bytes", tally.bytes}};
    if (tally.count + tally.bytes > 0)
      rows.push_back({FormatSize(tally.bytes), fmt::format("{}: {}", meaning, tally.count)});
  }
  json["indexed_packs"] = report.indexed_packs;
  json["warnings"] = report.warnings;
  if (rows.empty())
    rows.push_back({"nothing to collect; what a name stood for stays for the grace period"});
  arguments.json ? PrintJson(json) : PrintTable(rows);
}

int Collect(const GcArguments& arguments, const Settings& settings) {
  CollectOptions options{.dry_run = arguments.dry_run};
  if (arguments.grace) options.grace = ParseDuration(*arguments.grace);
  ProgressLine progress;
  options.on_step = [&](const std::string& step) {
    CheckInterrupt();
    progress.Show(step);
  };
  // Ctrl-C must withdraw the list that writers are waiting on.
  options.wait = [&](Duration pause) {
    progress.Clear();
    Warn(fmt::format("waiting {} minutes, for writers that are publishing",
                     std::chrono::ceil<std::chrono::minutes>(pause).count()));
    for (const auto end = Clock::now() + pause; Clock::now() < end; CheckInterrupt())
      std::this_thread::sleep_for(Duration(100));
  };
  CollectReport report;
  RunInterruptibly([&] { report = CollectGarbage(*OpenStore(settings.stores.front()), options); });
  progress.Clear();
  for (const std::string& warning : report.warnings) Warn(warning);
  Print(report, arguments);
  return 0;
}

}  // namespace

void AddGc(Command program) {
  Command command = program.Subcommand("gc", "Delete what no name or pin leads to; run it daily");
  auto& arguments = command.State<GcArguments>();
  command.Option("--grace", "DURATION", arguments.grace,
                 "How long content outlives its name; 7d by default. 0s deletes at once, and is "
                 "only for a store that nobody is writing");
  command.Flag("--dry-run", arguments.dry_run, "Print what would be done");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return Collect(arguments, LoadSettings(flags)); });
}

}  // namespace dsec
