#include <nlohmann/json.hpp>

#include "tools/common/output.h"
#include "tools/common/settings.h"
#include "tools/dsec/commands/subcommands.h"

namespace dsec {
namespace {

// Masks the password in a store's URL, because people paste this output into bug reports.
std::string WithoutPassword(std::string value) {
  const size_t scheme = value.find("://");
  if (scheme == std::string::npos) return value;
  const size_t start = scheme + 3;
  const size_t at = value.rfind('@', value.find('/', start));
  const size_t colon = value.find(':', start);
  if (at != std::string::npos && colon < at) value.replace(colon + 1, at - colon - 1, "***");
  return value;
}

void PrintSettings(const Settings& settings, bool as_json) {
  Json document = Json::object();
  std::vector<std::vector<std::string>> rows = {{"KEY", "VALUE", "SOURCE"}};
  for (const Settings::Origin& origin : settings.origins) {
    const bool is_list = IsListSetting(origin.key);
    std::vector<std::string> values = is_list ? origin.values : std::vector{origin.values.back()};
    for (std::string& value : values) {
      value = IsSecretSetting(origin.key) && !value.empty() ? "***" : WithoutPassword(value);
      rows.push_back({origin.key, value, origin.source});
    }
    document[origin.key] = {{"value", is_list ? Json(values) : Json(values[0])},
                            {"source", origin.source}};
  }
  if (as_json) {
    PrintJson(document);
  } else {
    PrintTable(rows);
  }
}

}  // namespace

void AddConfig(Command& program) {
  Command command = program.Subcommand("config", "Show each setting, and where it came from");
  const SettingFlags& flags = AddSettingFlags(
      command, {"cache_size", "driver", "idle_timeout", "name_ttl", "read_deadline"});
  bool& as_json = command.State<bool>();
  command.Flag("--json", as_json, "Print JSON");
  command.OnRun([&flags, &as_json] {
    PrintSettings(LoadSettings(flags), as_json);
    return 0;
  });
}

}  // namespace dsec
