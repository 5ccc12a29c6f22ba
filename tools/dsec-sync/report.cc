#include "tools/dsec-sync/report.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "tools/common/output.h"

namespace dsec {
namespace {

double ShareOfUses(const SyncSelection& selection) {
  return selection.asked_uses == 0 ? 1
                                   : static_cast<double>(selection.chosen_uses) /
                                         static_cast<double>(selection.asked_uses);
}

}  // namespace

void PrintForPeople(const SyncOutcome& outcome) {
  const auto& [selection, report, budget, dry_run, seconds] = outcome;
  for (const LayerRef& name : report.published)
    fmt::print("{} {}\n", dry_run ? "would sync" : "synced", name.Label());
  if (budget) {
    fmt::print(
        "chose {} of {}, covering {:.1f}% of uses ({} of {}), in at most {} of the budget of {}\n",
        selection.chosen, Counted(selection.asked, "environment"), 100 * ShareOfUses(selection),
        selection.chosen_uses, selection.asked_uses, FormatSize(selection.bytes),
        FormatSize(*budget));
  }
  const SyncTotals& totals = report.totals;
  fmt::print("{} {}: {} of chunks and {} of profiles; {} of chunks needed no copy; {} up to date\n",
             dry_run ? "would copy" : "copied", Counted(totals.layers, "layer"),
             FormatSize(totals.chunk_bytes), FormatSize(totals.profile_bytes),
             FormatSize(totals.spared_bytes), Counted(report.unchanged, "name"));
}

void PrintForPrograms(const SyncOutcome& outcome) {
  const auto& [selection, report, budget, dry_run, seconds] = outcome;
  Json json = {{"dry_run", dry_run},
               {"synced", Json::array()},
               {"unchanged", report.unchanged},
               {"failed", Json::array()},
               {"layers", report.totals.layers},
               {"chunks", report.totals.chunks},
               {"chunk_bytes", report.totals.chunk_bytes},
               {"profile_bytes", report.totals.profile_bytes},
               {"spared_bytes", report.totals.spared_bytes},
               {"seconds", seconds},
               {"budget", nullptr}};
  for (const LayerRef& name : report.published) json["synced"].push_back(name.Label());
  for (const auto& [name, reason] : report.failures)
    json["failed"].push_back({{"name", name}, {"error", reason}});
  if (budget) {
    json["budget"] = {{"limit_bytes", *budget},       {"bytes", selection.bytes},
                      {"chosen", Json::array()},      {"covered_uses", selection.chosen_uses},
                      {"uses", selection.asked_uses}, {"share", ShareOfUses(selection)},
                      {"is_best", selection.is_best}};
    for (const Ref& ref : selection.refs) json["budget"]["chosen"].push_back(ref.name.Label());
  }
  PrintJson(json);
}

}  // namespace dsec
