#include <nlohmann/json.hpp>

#include "base/error.h"
#include "layerstore/resolve.h"
#include "layerstore/upkeep/pins.h"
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

// By the name that it was pinned under, which may be gone, or else by what the name means now.
std::vector<Pin> PinsOf(ObjectStore& store, const std::vector<Pin>& pins, const LayerRef& name) {
  std::vector<Pin> found = pins;
  std::erase_if(found, [&](const Pin& pin) {
    return name.digest() ? pin.name.digest() != name.digest() : pin.name.Label() != name.Label();
  });
  if (!found.empty()) return found;
  std::optional<Ref> ref;
  if (!name.digest()) BestEffort([&] { ref = ReadRef(store, name); });
  if (!ref) Fail("{} is not pinned; see what is with `mkdsec-layer pin`", name.Label());
  return PinsOf(store, pins, ref->name);
}

// Returns the pins to print. Every name is looked up before any pin changes.
std::vector<Pin> ChangePins(ObjectStore& store, const std::vector<LayerRef>& names, bool remove) {
  std::vector<Pin> changed;
  if (remove) {
    const std::vector<Pin> pins = ReadPins(store);
    for (const LayerRef& name : names)
      std::ranges::move(PinsOf(store, pins, name), std::back_inserter(changed));
    for (const Pin& pin : changed) RemovePin(store, pin);
    return changed;
  }
  std::vector<Ref> refs;
  refs.reserve(names.size());
  for (const LayerRef& name : names) refs.push_back(LookUp(Alone(store), name));
  for (const Ref& ref : refs) {
    AddPin(store, ref);
    changed.push_back({ref.name, UnixSeconds()});
  }
  return changed;
}

int RunPin(const PinArguments& arguments, const Settings& settings) {
  std::vector<LayerRef> names;
  for (const std::string& text : arguments.environments)
    std::ranges::move(ParseEnvironment(text), std::back_inserter(names));
  if (names.empty() && arguments.remove) Fail(ErrorKind::kUsage, "give the ENV to unpin");
  const auto store = OpenStore(settings.stores.front());
  RequireStore(*store);
  std::vector<Pin> pins;
  try {
    pins = names.empty() ? ReadPins(*store) : ChangePins(*store, names, arguments.remove);
  } catch (const Error& error) {
    throw error.Within("store " + store->Name());
  }
  Json listed = Json::array();
  std::vector<std::vector<std::string>> rows = {
      {arguments.remove ? "UNPINNED" : "PINNED", "DIGEST", "SINCE"}};
  for (const auto& [name, time] : pins) {
    const auto& row =
        rows.emplace_back(std::vector{name.Label(), name.digest()->ToString(), FormatTime(time)});
    listed.push_back({{"name", row[0]}, {"digest", row[1]}, {"pinned", row[2]}});
  }
  arguments.json ? PrintJson(listed) : PrintTable(rows);
  return 0;
}

}  // namespace

void AddPin(Command program) {
  Command command =
      program.Subcommand("pin", "Keep content from gc, whatever becomes of its names");
  auto& arguments = command.State<PinArguments>();
  command.Argument("ENV", arguments.environments, "With none, list the pins");
  command.Flag("--remove", arguments.remove, "Unpin it; the grace period starts then");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return RunPin(arguments, LoadSettings(flags)); });
}

}  // namespace dsec
