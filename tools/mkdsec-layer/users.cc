#include <nlohmann/json.hpp>

#include "base/error.h"
#include "layerstore/core/replacement.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"
#include "tools/mkdsec-layer/commands.h"
#include "tools/mkdsec-layer/holders.h"

namespace dsec {
namespace {

struct UsersArguments {
  std::string layer;
  bool json = false;
};

int ListUsers(const UsersArguments& arguments, const Settings& settings) {
  const StoreList stores = OpenStores(settings.stores);
  const std::vector<NamedEnvironment> all = ReadEnvironments(*stores.front(), {});
  const Environment wanted = ResolveHeld(arguments.layer, stores, all);
  Json users = Json::array();
  size_t unread = 0;
  for (const auto& [name, environment, error] : all) {
    if (!error.empty()) {
      Warn(fmt::format("{}: {}", name.Label(), error));
      ++unread;
    } else if (Holds(environment, wanted)) {
      users.push_back({{"name", name.Label()}, {"digest", name.digest()->ToString()}});
      if (!arguments.json) fmt::print("{}\n", name.Label());
    }
  }
  if (arguments.json) PrintJson(users);
  if (unread > 0)
    Fail("the list may be short, since {} could not be read", Counted(unread, "name"));
  return 0;
}

}  // namespace

void AddUsers(Command program) {
  Command command = program.Subcommand("users", "List the environments that hold a layer");
  auto& arguments = command.State<UsersArguments>();
  command.Argument("LAYER", arguments.layer, "A layer, or an environment for all of its layers");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return ListUsers(arguments, LoadSettings(flags)); });
}

}  // namespace dsec
