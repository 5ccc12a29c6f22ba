#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "fs/client/node_checks.h"
#include "launcher/backends/vm/boot/records/boot_checks.h"
#include "launcher/run/host_checks.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"
#include "tools/dsec/commands/engine_checks.h"
#include "tools/dsec/commands/subcommands.h"

namespace dsec {
namespace {

const char* NameOf(Finding::Level level) {
  if (level == Finding::Level::kOk) return "ok";
  return level == Finding::Level::kWarning ? "warning" : "failure";
}

void PrintAsJson(const std::vector<Finding>& findings, bool ok) {
  Json list = Json::array();
  for (const Finding& finding : findings) {
    list.push_back({{"level", NameOf(finding.level)},
                    {"subject", finding.subject},
                    {"detail", finding.detail},
                    {"remedy", finding.remedy}});
  }
  PrintJson({{"ok", ok}, {"findings", list}});
}

void PrintAsTable(const std::vector<Finding>& findings) {
  std::vector<std::vector<std::string>> rows;
  for (const Finding& finding : findings) {
    rows.push_back({NameOf(finding.level), finding.subject, finding.detail});
    if (finding.remedy.empty()) continue;
    const std::vector<std::string_view> lines = Split(finding.remedy, '\n');
    rows.back().back() += fmt::format("; {}", lines.front());
    for (const std::string_view line : std::span(lines).subspan(1))
      rows.push_back({"", "", fmt::format("    {}", line)});
  }
  PrintTable(rows);
}

int Examine(const Settings& settings, const EngineFiles& engines, bool as_json) {
  std::vector<Finding> findings = CheckHost(settings.root);
  std::ranges::move(CheckNode(settings.root, settings.stores), std::back_inserter(findings));
  std::ranges::move(CheckVmBoot(settings.server.guest_directory), std::back_inserter(findings));
  std::ranges::move(CheckEngines(engines), std::back_inserter(findings));
  const bool ok = std::ranges::count(findings, Finding::Level::kFailure, &Finding::level) == 0;
  if (as_json) {
    PrintAsJson(findings, ok);
  } else {
    PrintAsTable(findings);
  }
  return ok ? 0 : 1;
}

}  // namespace

void AddDoctor(Command& program) {
  Command command = program.Subcommand(
      "doctor",
      "Check kernel, cgroups, stores, cache, QEMU and container engines, and say what to change");
  const SettingFlags& flags = AddSettingFlags(command, {"guest_dir"});
  auto& engines = command.State<EngineFiles>();
  command.Option("--containerd-config", "FILE", engines.containerd,
                 "containerd's configuration, if it is not in the usual place");
  command.Option("--docker-config", "FILE", engines.docker,
                 "Docker's daemon.json, if it is not in the usual place");
  bool& as_json = command.State<bool>();
  command.Flag("--json", as_json, "Print JSON");
  command.OnRun(
      [&flags, &engines, &as_json] { return Examine(LoadSettings(flags), engines, as_json); });
}

}  // namespace dsec
