#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "layerstore/publish.h"
#include "layerstore/resolve.h"
#include "layerstore/stored_layer.h"
#include "tools/common/settings.h"
#include "tools/mkdsec-layer/commands.h"

namespace dsec {
namespace {

struct ComposeArguments {
  std::string name;
  std::vector<std::string> layers;
  std::vector<std::string> variables;
  std::optional<std::string> architecture;
  ProcessDefaults defaults;
  bool force = false;
};

ProcessDefaults DefaultsOf(const ComposeArguments& arguments) {
  ProcessDefaults defaults = arguments.defaults;
  for (const std::string& variable : arguments.variables) {
    const size_t equals = variable.find('=');
    if (equals == 0 || equals == std::string::npos) {
      Fail(ErrorKind::kUsage, "--env {} has no name or no value; write K=V", variable);
    }
    defaults.variables[variable.substr(0, equals)] = variable.substr(equals + 1);
  }
  for (const std::string& directory : defaults.path_additions) {
    if (!directory.starts_with('/') || directory.find(':') != std::string::npos) {
      Fail(ErrorKind::kUsage, "--path-append {}: give one absolute directory, with no ':'",
           directory);
    }
  }
  if (defaults.directory && !defaults.directory->starts_with('/')) {
    Fail(ErrorKind::kUsage, "--workdir {}: give an absolute directory", *defaults.directory);
  }
  return defaults;
}

// A name such as x86_64 would give an environment that no node agrees to run.
std::string ArchitectureOf(const ComposeArguments& arguments) {
  const std::vector<std::string> known = {"386",     "amd64",   "arm",     "arm64",
                                          "loong64", "ppc64le", "riscv64", "s390x"};
  if (arguments.architecture && std::ranges::count(known, *arguments.architecture) == 0) {
    Fail(ErrorKind::kUsage, "--arch {}: choose one of {}", *arguments.architecture,
         Join(known, ", "));
  }
  return arguments.architecture.value_or("");
}

int Compose(const ComposeArguments& arguments, const Settings& settings) {
  const LayerRef tag = LayerRef::ParseTag(arguments.name);
  if (tag.kind() != Kind::kEnvironment) {
    Fail(ErrorKind::kUsage, "{} names a layer; name an environment env/NAME:VERSION", tag.Label());
  }
  if (arguments.layers.empty()) Fail(ErrorKind::kUsage, "name at least one layer, bottom first");
  const ProcessDefaults defaults = DefaultsOf(arguments);
  const StoreList stores = OpenStores(settings.stores);
  Environment environment = Resolve(ParseEnvironment(Join(arguments.layers, ",")), stores);
  environment.Stack({.architecture = ArchitectureOf(arguments), .defaults = defaults});
  if (environment.architecture.empty()) environment.architecture = HostArchitecture();
  PlanComposition(StoredTree(stores, environment).merged());

  ObjectStore& store = *stores.front();
  PrepareStore(store);
  try {
    fmt::print("{}\n", PublishEnvironment(store, tag, environment, arguments.force).ToString());
  } catch (const Error& error) {
    throw error.Within("store " + store.Name());
  }
  return 0;
}

}  // namespace

void AddCompose(Command program) {
  Command command = program.Subcommand("compose", "Store a list of layers, and print its digest");
  auto& arguments = command.State<ComposeArguments>();
  command.Argument("NAME", arguments.name, "env/NAME:VERSION");
  command.Argument("LAYER", arguments.layers, "Layers and environments, bottom first");
  command.Option("--env", "K=V", arguments.variables, "A variable for its commands");
  command.Option("--path-append", "DIR", arguments.defaults.path_additions, "An addition to PATH");
  command.Option("--workdir", "DIR", arguments.defaults.directory, "Where its commands start");
  command.Option("--user", "USER", arguments.defaults.user, "Who runs its commands");
  command.Option("--arch", "ARCH", arguments.architecture,
                 "Such as amd64 or arm64; this machine's by default");
  command.Flag("--force", arguments.force, "Replace a version that has other content");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return Compose(arguments, LoadSettings(flags)); });
}

}  // namespace dsec
