#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "layerstore/read/resolve.h"
#include "layerstore/read/tree_diff.h"
#include "tools/mkdsec-layer/commands.h"
#include "tools/mkdsec-layer/viewing.h"

namespace dsec {
namespace {

using Change = TreeDiff::Change;

struct DiffArguments {
  std::string older;
  std::string newer;
  bool json = false;
};

const char* WordFor(Change change) {
  if (change == Change::kChanged) return "changed";
  return change == Change::kAdded ? "added" : "removed";
}

// Returns the environment's settings as a flat object, with keys such as "env/PATH".
Json SettingsOf(const Environment& environment) {
  Json settings = DescribeDefaults(environment.defaults);
  for (const auto& [name, value] : environment.defaults.variables) settings["env/" + name] = value;
  settings.erase("env");
  settings["architecture"] =
      environment.architecture.empty() ? Json() : Json(environment.architecture);
  const Json image = DescribeImageConfiguration(environment);
  for (const auto& [key, value] : image.items()) {
    if (key != "config" || !value.is_object()) {
      settings["image/" + key] = value;
      continue;
    }
    for (const auto& [inner, inner_value] : value.items())
      settings["image/config/" + inner] = inner_value;
  }
  return settings;
}

Json DiffSettings(const Environment& older, const Environment& newer) {
  const Json before = SettingsOf(older);
  const Json after = SettingsOf(newer);
  Json all = before;
  all.update(after);
  Json changes = Json::array();
  for (const auto& [key, any] : all.items()) {
    const Json from = before.value(key, Json());
    const Json to = after.value(key, Json());
    if (from != to) changes.push_back({{"name", key}, {"from", from}, {"to", to}});
  }
  return changes;
}

std::string Dumped(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void PrintAsJson(const TreeDiff& diff, const Json& settings) {
  fmt::print(R"({{"new_bytes": {}, "new_stored_bytes": {}, "settings": {}, "paths": )",
             diff.new_bytes, diff.new_stored_bytes, Dumped(settings));
  JsonArrayPrinter array;
  for (const auto& [path, change, aspects] : diff.entries) {
    const std::string quoted = aspects.empty() ? "" : '"' + Join(aspects, R"(", ")") + '"';
    array.Add(fmt::format(R"({{{}, "change": "{}", "aspects": [{}]}})", JsonMember("path", path),
                          WordFor(change), quoted));
  }
  array.End();
  fmt::print("}}\n");
}

void PrintDiff(const TreeDiff& diff, const Json& settings) {
  for (const Json& change : settings) {
    fmt::print("setting {}\n",
               Printable(fmt::format("{}: {} -> {}", change["name"].get<std::string>(),
                                     Dumped(change["from"]), Dumped(change["to"]))));
  }
  for (const auto& [path, change, aspects] : diff.entries) {
    fmt::print("{:<8}{}{}\n", WordFor(change), Printable(path),
               aspects.empty() ? "" : " (" + Join(aspects, ", ") + ")");
  }
  const auto count = [&](Change change) {
    return std::ranges::count(diff.entries, change, &TreeDiff::Entry::change);
  };
  fmt::print("{} added, {} removed, {} changed; {} new, {} as stored{}\n", count(Change::kAdded),
             count(Change::kRemoved), count(Change::kChanged), FormatSize(diff.new_bytes),
             FormatSize(diff.new_stored_bytes),
             settings.empty() ? "" : "; " + Counted(settings.size(), "setting") + " changed");
}

}  // namespace

void AddDiff(Command program) {
  Command command =
      program.Subcommand("diff", "Show which paths and settings differ, and how much is new");
  auto& arguments = command.State<DiffArguments>();
  command.Argument("A", arguments.older, "The older layer or environment");
  command.Argument("B", arguments.newer, "The newer layer or environment");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] {
    const StoreList stores = OpenStores(LoadSettings(flags).stores);
    const Environment older = Resolve(ParseEnvironment(arguments.older), stores);
    const Environment newer = Resolve(ParseEnvironment(arguments.newer), stores);
    const StoredTree older_tree(stores, older);
    const StoredTree newer_tree(stores, newer);
    (arguments.json ? PrintAsJson : PrintDiff)(DiffTrees(older_tree, newer_tree),
                                               DiffSettings(older, newer));
    return 0;
  });
}

}  // namespace dsec
