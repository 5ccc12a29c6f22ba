#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "layerstore/backends/store_list.h"
#include "layerstore/gc/name_patterns.h"
#include "layerstore/read/refs.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"
#include "tools/mkdsec-layer/commands.h"

namespace dsec {
namespace {

struct ListArguments {
  std::optional<std::string> prefix;
  bool json = false;
};

struct Listed {
  std::optional<Ref> ref;
  std::string problem;
};

std::vector<Listed> ReadAllRefs(ObjectStore& store, const std::string& prefix) {
  const bool empty = store.List("", 1).empty();
  if (!empty && !IsStore(store))
    Fail("the location holds other files and is not a store; check --store");
  const std::vector<LayerRef> tags =
      IsPattern(prefix) ? NameMatcher(store).Match(prefix) : ListTags(store, prefix);
  if (tags.empty() && !prefix.empty()) Warn(fmt::format("'{}' matches no name", prefix));
  std::vector<Listed> listed(tags.size());
  ParallelFor(tags.size(), kObjectsAtOnce, [&](size_t i) {
    try {
      listed[i].ref = ReadRef(store, tags[i]);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kNotFound)
        listed[i].problem = error.Within(tags[i].Label()).what();
    }
  });
  return listed;
}

int List(const ListArguments& arguments, const Settings& settings) {
  const auto store = OpenStore(settings.stores.front());
  std::vector<Listed> listed;
  try {
    if (store->IsLocal() && !HasDefaultStore(settings) && !std::filesystem::exists(store->Name()))
      Fail("the directory does not exist; check --store");
    listed = ReadAllRefs(*store, arguments.prefix.value_or(""));
  } catch (const Error& error) {
    throw error.Within("store " + store->Name());
  }
  Json names = Json::array();
  std::vector<std::vector<std::string>> rows = {{"NAME", "DIGEST", "PUBLISHED"}};
  std::vector<std::string> problems;
  for (const auto& [ref, problem] : listed) {
    if (!problem.empty()) problems.push_back(problem);
    if (!ref) continue;
    rows.push_back({ref->name.Label(), ref->target().ToString(), FormatTime(ref->published)});
    names.push_back(
        {{"name", rows.back()[0]}, {"digest", rows.back()[1]}, {"published", rows.back()[2]}});
  }
  if (arguments.json) {
    PrintJson(names);
  } else {
    PrintTable(rows);
  }
  if (!problems.empty()) Fail("store {}: {}", store->Name(), Join(problems, "; "));
  return 0;
}

}  // namespace

void AddList(Command program) {
  Command command = program.Subcommand("list", "List the names in the first store");
  auto& arguments = command.State<ListArguments>();
  command.Argument(
      "PREFIX", arguments.prefix,
      "List only names with this prefix, such as toolkit/, or that match this pattern");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return List(arguments, LoadSettings(flags)); });
}

}  // namespace dsec
