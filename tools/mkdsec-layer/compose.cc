#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "layerstore/publish/publish.h"
#include "layerstore/read/resolve.h"
#include "layerstore/read/stored_layer.h"
#include "tools/common/settings.h"
#include "tools/mkdsec-layer/commands.h"

namespace dsec {
namespace {

struct ComposeArguments {
  std::string name;
  std::vector<std::string> layers;
  std::vector<std::string> variables;
  std::vector<std::string> path_front;
  std::optional<std::string> architecture;
  ProcessDefaults defaults;
  bool force = false;
};

// No shell expands a variable's value, so "$PATH" in PATH would stay as literal text.
void RefuseSelfReference(const std::string& name, const std::string& value) {
  for (size_t at = 0; (at = value.find('$', at)) != std::string::npos;) {
    std::string_view rest = std::string_view(value).substr(++at);
    if (rest.starts_with('{')) rest.remove_prefix(1);
    if (!rest.starts_with(name)) continue;
    const char next = value.c_str()[rest.data() - value.data() + name.size()];
    if (std::isalnum(static_cast<unsigned char>(next)) != 0 || next == '_') continue;
    Fail(ErrorKind::kUsage, "--env {0}={1}: ${0} would not be expanded; {2}", name, value,
         name == "PATH" ? "use --path-prepend DIR or --path-append DIR" : "write the whole value");
  }
}

void CheckPathDirectories(const char* flag, const std::vector<std::string>& directories) {
  for (const std::string& directory : directories) {
    if (directory.starts_with('/') && directory.find(':') == std::string::npos) continue;
    Fail(ErrorKind::kUsage, "{} {}: give one absolute directory, with no ':'", flag, directory);
  }
}

ProcessDefaults DefaultsOf(const ComposeArguments& arguments) {
  ProcessDefaults defaults = arguments.defaults;
  for (const std::string& variable : arguments.variables) {
    const size_t equals = variable.find('=');
    if (equals == 0 || equals == std::string::npos) {
      Fail(ErrorKind::kUsage, "--env {} has no name or no value; write K=V", variable);
    }
    RefuseSelfReference(variable.substr(0, equals), variable.substr(equals + 1));
    defaults.variables[variable.substr(0, equals)] = variable.substr(equals + 1);
  }
  CheckPathDirectories("--path-append", defaults.path_additions);
  CheckPathDirectories("--path-prepend", arguments.path_front);
  // Add them in reverse, so that the first directory given ends up first in PATH.
  for (auto directory = arguments.path_front.rbegin(); directory != arguments.path_front.rend();
       ++directory) {
    defaults.path_additions.push_back(*directory + ':');
  }
  if (defaults.directory && !defaults.directory->starts_with('/')) {
    Fail(ErrorKind::kUsage, "--workdir {}: give an absolute directory", *defaults.directory);
  }
  return defaults;
}

// Accepts only OCI's names. One such as x86_64 would give an environment that no node agrees to
// run.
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
  const StoreList stores = OpenStores(StoresToWrite(settings));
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
  Command command =
      program.Subcommand("compose", "Make an environment from layers, and print its digest");
  auto& arguments = command.State<ComposeArguments>();
  command.Argument("NAME", arguments.name, "env/NAME:VERSION");
  command.Argument("LAYER", arguments.layers, "Layers and environments, bottom first");
  command.Option("--env", "K=V", arguments.variables,
                 "Set a variable for the environment's commands");
  command.Option("--path-prepend", "DIR", arguments.path_front,
                 "Add a directory to the front of PATH");
  command.Option("--path-append", "DIR", arguments.defaults.path_additions,
                 "Add a directory to the end of PATH");
  command.Option("--workdir", "DIR", arguments.defaults.directory,
                 "The directory in which commands start");
  command.Option("--user", "USER", arguments.defaults.user, "The user that commands run as");
  command.Option("--arch", "ARCH", arguments.architecture,
                 "The architecture, such as amd64 or arm64; this machine's by default");
  command.Flag("--force", arguments.force, "Replace a version that has other content");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return Compose(arguments, LoadSettings(flags)); });
}

}  // namespace dsec
