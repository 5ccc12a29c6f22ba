#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "layerstore/gc/disk_usage.h"
#include "layerstore/gc/name_patterns.h"
#include "layerstore/read/resolve.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"
#include "tools/mkdsec-layer/commands.h"

namespace dsec {
namespace {

struct DuArguments {
  std::vector<std::string> environments;
  bool json = false;
};

int ShowUsage(const DuArguments& arguments, const Settings& settings) {
  const auto store = OpenStore(settings.stores.front());
  RequireStore(*store);
  std::set<Digest> asked;
  for (const LayerRef& name : NameMatcher(*store).Expand(arguments.environments)) {
    for (const LayerRef& layer : LookUp({store}, name).Layers()) asked.insert(*layer.digest());
  }
  DiskUsage usage;
  try {
    usage = MeasureDiskUsage(*store);
  } catch (const Error& error) {
    throw error.Within("store " + store->Name());
  }

  Json layers = Json::array();
  std::vector<std::vector<std::string>> rows = {{"LAYER", "LOGICAL", "STORED", "UNIQUE"}};
  const auto add_row = [&](const std::string& name, const auto& sizes) {
    rows.push_back({name, FormatSize(sizes.logical_bytes), FormatSize(sizes.stored_bytes),
                    FormatSize(sizes.unique_bytes)});
    return Json{{"name", name},
                {"logical_bytes", sizes.logical_bytes},
                {"stored_bytes", sizes.stored_bytes},
                {"unique_bytes", sizes.unique_bytes}};
  };
  for (const DiskUsage::Layer& layer : usage.layers) {
    const Digest& digest = *layer.names.front().digest();
    if (!asked.empty() && !asked.contains(digest)) continue;
    Json& entry = layers.emplace_back(add_row(layer.names.front().Label(), layer));
    entry["digest"] = digest.ToString();
    for (const LayerRef& name : layer.names) entry["names"].push_back(name.Label());
  }
  Json whole = add_row("store", usage);
  whole["name"] = store->Name();
  whole["profile_bytes"] = usage.profile_bytes;
  whole["index_bytes"] = usage.index_bytes;
  arguments.json ? PrintJson({{"layers", layers}, {"store", whole}}) : PrintTable(rows);
  return 0;
}

}  // namespace

void AddDu(Command program) {
  Command command = program.Subcommand("du", "Show the logical, stored and unique size of layers");
  auto& arguments = command.State<DuArguments>();
  command.Argument("ENV", arguments.environments, "Show only these layers; names or patterns");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return ShowUsage(arguments, LoadSettings(flags)); });
}

}  // namespace dsec
