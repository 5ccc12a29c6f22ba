#include <nlohmann/json.hpp>

#include "base/error.h"
#include "layerstore/gc/pins.h"
#include "layerstore/read/resolve.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"
#include "tools/mkdsec-layer/commands.h"

namespace dsec {
namespace {

struct PinArguments {
  std::vector<std::string> environments;
  bool remove = false;
  bool json = false;
};

using NameLists = std::vector<std::vector<LayerRef>>;

// Returns the added pins. Every name is looked up before any pin is added.
std::vector<Pin> AddPins(ObjectStore& store, const NameLists& lists) {
  std::vector<std::vector<Ref>> targets;
  for (const std::vector<LayerRef>& names : lists) {
    std::vector<Ref>& refs = targets.emplace_back();
    for (const LayerRef& name : names) refs.push_back(LookUp(Alone(store), name));
  }
  std::vector<Pin> added;
  added.reserve(targets.size());
  for (const std::vector<Ref>& refs : targets) added.push_back(AddPin(store, refs));
  return added;
}

std::vector<Pin> RemovePins(ObjectStore& store, const NameLists& lists) {
  const std::vector<Pin> pins = ReadPins(store);
  std::vector<Pin> removed;
  for (const std::vector<LayerRef>& names : lists)
    std::ranges::move(FindPins(pins, names), std::back_inserter(removed));
  for (const Pin& pin : removed) RemovePin(store, pin);
  return removed;
}

int RunPin(const PinArguments& arguments, const Settings& settings) {
  NameLists lists;
  for (const std::string& text : arguments.environments) lists.push_back(ParseEnvironment(text));
  if (lists.empty() && arguments.remove) Fail(ErrorKind::kUsage, "give the ENV to unpin");
  const auto store = OpenStore(settings.stores.front());
  RequireStore(*store);
  std::vector<Pin> pins;
  try {
    pins =
        lists.empty() ? ReadPins(*store) : (arguments.remove ? RemovePins : AddPins)(*store, lists);
  } catch (const Error& error) {
    throw error.Within("store " + store->Name());
  }
  Json listed = Json::array();
  std::vector<std::vector<std::string>> rows = {
      {arguments.remove ? "UNPINNED" : "PINNED", "DIGEST", "SINCE", "AS PART OF"}};
  for (const Pin& pin : pins) {
    const std::string whole = LabelOf(pin.names);
    for (const LayerRef& name : pin.names) {
      const auto& row =
          rows.emplace_back(std::vector{name.Label(), name.digest()->ToString(),
                                        FormatTime(pin.time), pin.names.size() > 1 ? whole : "-"});
      listed.push_back({{"name", row[0]}, {"digest", row[1]}, {"pinned", row[2]}, {"pin", whole}});
    }
  }
  arguments.json ? PrintJson(listed) : PrintTable(rows);
  return 0;
}

}  // namespace

void AddPin(Command program) {
  Command command =
      program.Subcommand("pin", "Protect content from gc, even after its names are removed");
  auto& arguments = command.State<PinArguments>();
  command.Argument("ENV", arguments.environments,
                   "The environments to pin; without any, list the pins");
  command.Flag("--remove", arguments.remove,
               "Remove the pin, which starts the content's grace period");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return RunPin(arguments, LoadSettings(flags)); });
}

}  // namespace dsec
