#include "layerstore/read/resolve.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "layerstore/read/layer_objects.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"
#include "tools/mkdsec-layer/commands.h"

namespace dsec {
namespace {

struct ResolveArguments {
  std::string environment;
  bool json = false;
};

// Returns the name with its digest, so that it can never refer to other content.
std::string NameWithDigest(const LayerRef& name) {
  return (name.kind() ? name.family() + "@" : "") + name.digest()->ToString();
}

int PrintResolved(const ResolveArguments& arguments, const Settings& settings) {
  const StoreList stores = OpenStores(settings.stores);
  // Environments are not expanded, since a list of their layers would lose their defaults.
  std::vector<std::string> exact;
  std::vector<LayerRef> pinned;
  for (const LayerRef& name : ParseEnvironment(arguments.environment)) {
    pinned.push_back(LookUp(stores, name).name);
    exact.push_back(NameWithDigest(pinned.back()));
  }
  Json layers = Json::array();
  for (const LayerRef& layer : Resolve(pinned, stores).layers) {
    FromAnyStore(stores, layer.Label(), [&](ObjectStore& store, const ReadOptions& options) {
      ReadManifest(store, *layer.digest(), options);
    });
    layers.push_back({{"name", layer.Label()}, {"digest", layer.digest()->ToString()}});
  }
  if (arguments.json) {
    PrintJson({{"environment", Join(exact, ",")}, {"layers", layers}});
  } else {
    fmt::print("{}\n", Join(exact, ","));
  }
  return 0;
}

}  // namespace

void AddResolve(Command program) {
  Command command =
      program.Subcommand("resolve", "Print an environment with a digest in place of every version");
  auto& arguments = command.State<ResolveArguments>();
  command.Argument("ENV", arguments.environment, "Layers and environments, with commas between");
  command.Flag("--json", arguments.json, "Print JSON, with each layer's digest too");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return PrintResolved(arguments, LoadSettings(flags)); });
}

}  // namespace dsec
