#include <nlohmann/json.hpp>

#include "base/error.h"
#include "fs/client/hold.h"
#include "fs/client/node_client.h"
#include "layerstore/gc/collector.h"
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

struct ReportLine {
  const char* key;
  CollectReport::Tally tally;
  std::string meaning;
};

std::vector<ReportLine> LinesOf(const CollectReport& report, bool dry_run) {
  const auto done = [&](const char* verb) {
    return fmt::format("{}{}", dry_run ? "that would be " : "", verb);
  };
  return {
      {"deleted_packs", report.deleted_packs, "packs " + done("deleted")},
      {"deleted_manifests", report.deleted_manifests, "layers and environments " + done("deleted")},
      {"deleted_other", report.deleted_other, "profiles, hints and leftovers " + done("deleted")},
      {"folded_layers", report.folded_layers, "duplicates " + done("folded") + ", in layers"},
      {"repacked_packs", report.repacked_packs, "packs with dead bytes " + done("repacked")},
      {"graced", report.graced, "data in its grace period, in packs"},
      {"dead_in_packs", report.dead_in_packs, "dead data, in packs that are in use"},
      {"young_packs", report.young_packs, "unused packs under 25 hours old"},
      {"condemned_packs", report.condemned_packs, "packs " + done("condemned")}};
}

void PrintReport(const CollectReport& report, const GcArguments& arguments) {
  Json json = {{"dry_run", arguments.dry_run},
               {"freed_bytes", report.deleted_packs.bytes + report.deleted_manifests.bytes +
                                   report.deleted_other.bytes}};
  std::vector<std::vector<std::string>> rows;
  CollectReport::Tally waiting;
  for (const auto& [key, tally, meaning] : LinesOf(report, arguments.dry_run)) {
    json[key] = {{"count", tally.count}, {"bytes", tally.bytes}};
    if (tally.count + tally.bytes == 0) continue;
    rows.push_back({FormatSize(tally.bytes), fmt::format("{}: {}", meaning, tally.count)});
    if (tally.until == 0) continue;
    json[key]["until"] = FormatTime(tally.until);
    rows.back().back() += "; until " + FormatTime(tally.until);
    waiting.Add(tally.bytes, tally.until);
  }
  json["waiting_bytes"] = waiting.bytes;
  json["waiting_until"] = waiting.count > 0 ? Json(FormatTime(waiting.until)) : Json();
  if (waiting.count > 1)
    rows.push_back({FormatSize(waiting.bytes), "wait in all, until " + FormatTime(waiting.until)});

  json["spared_bytes"] = report.spared_bytes;
  json["spared"] = Json::array();
  if (!report.spared.empty())
    rows.push_back({FormatSize(report.spared_bytes), "spared, since it is in use:"});
  for (const auto& [name, node, user, until] : report.spared) {
    json["spared"].push_back({{"name", name.Label()},
                              {"digest", name.digest()->ToString()},
                              {"node", node},
                              {"user", user},
                              {"until", FormatTime(until)}});
    rows.push_back({"", fmt::format("{}, for {} on {}", name.Label(), user, node)});
  }
  json["indexed_packs"] = report.indexed_packs;
  json["warnings"] = report.warnings;
  if (rows.empty()) rows.push_back({"nothing to collect"});
  arguments.json ? PrintJson(json) : PrintTable(rows);
}

// Asks this machine's node what it uses. The node may have no lease in the store, because it
// started a moment ago or reads the store over HTTP.
std::vector<StoreLease> AskOwnNode(const Settings& settings) {
  std::vector<StoreLease> leases;
  BestEffort([&] {
    const NodeRoot root(settings.root);
    if (std::optional<NodeClient> node = NodeClient::Find(root)) {
      leases.push_back(node->Call(protocol::RenewLeases{AddressOf(settings.stores.front())}));
      return;
    }
    for (Hold& hold : ReadHolds(root.holds()))
      leases.push_back({UnixSeconds(), "this machine", std::move(hold.uses)});
  });
  return leases;
}

int Collect(const GcArguments& arguments, const Settings& settings) {
  CollectOptions options{.dry_run = arguments.dry_run, .leases = AskOwnNode(settings)};
  if (arguments.grace) options.grace = ParseDuration(*arguments.grace);
  ProgressLine progress;
  options.on_step = [&](const std::string& step) {
    CheckInterrupt();
    progress.Show(step);
  };
  // The wait must be interruptible, so that Ctrl-C withdraws the condemned list that blocks
  // writers.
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
  PrintReport(report, arguments);
  if (options.grace != Duration(0) || arguments.dry_run) return 0;
  NodeRoot(settings.root).DoubtNames();
  std::fflush(stdout);
  if (report.dead_in_packs.bytes > 0)
    Fail(
        "{} of dead data is left in packs that could not be repacked; repair them, and run this "
        "again",
        FormatSize(report.dead_in_packs.bytes));
  return 0;
}

}  // namespace

void AddGc(Command program) {
  Command command =
      program.Subcommand("gc", "Delete what no name, pin or mount needs; run it daily");
  auto& arguments = command.State<GcArguments>();
  command.Option("--grace", "DURATION", arguments.grace,
                 "How long content is kept after its name is removed; 7d by default. 0s deletes at "
                 "once, and is safe only while nobody writes to the store");
  command.Flag("--dry-run", arguments.dry_run, "Print what would be done");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return Collect(arguments, LoadSettings(flags)); });
}

}  // namespace dsec
