#include "base/error.h"
#include "layerstore/publish/profile_transfer.h"
#include "layerstore/publish/publish.h"
#include "layerstore/read/profile_store.h"
#include "layerstore/read/resolve.h"
#include "tools/common/settings.h"
#include "tools/mkdsec-layer/commands.h"

namespace dsec {
namespace {

struct TagArguments {
  std::string source;
  std::string name;
  bool force = false;
};

int Tag(const TagArguments& arguments, const Settings& settings) {
  const LayerRef tag = LayerRef::ParseTag(arguments.name);
  const StoreList stores = OpenStores(StoresToWrite(settings));
  const Ref source = LookUp(stores, LayerRef::Parse(arguments.source));
  if (source.environment.has_value() != (tag.kind() == Kind::kEnvironment)) {
    Fail(ErrorKind::kUsage, "{} is {}", source.name.Label(),
         source.environment
             ? "an environment; name it env/NAME:VERSION"
             : "a layer; name it as one, or make an environment of it with `compose`");
  }

  ObjectStore& store = *stores.front();
  PrepareStore(store);
  try {
    if (source.environment) {
      PublishEnvironment(store, tag, Environment::Decode(*source.environment), arguments.force);
    } else {
      TagLayer(store, tag, source.target(), arguments.force);
      LendProfile(store, tag.PinnedTo(source.target()), ReadProfile(store, source.name));
    }
  } catch (const Error& error) {
    throw error.Within("store " + store.Name());
  }
  fmt::print("{}\n", source.target().ToString());
  return 0;
}

}  // namespace

void AddTag(Command program) {
  Command command = program.Subcommand("tag", "Give a layer or an environment another name");
  auto& arguments = command.State<TagArguments>();
  command.Argument("SOURCE", arguments.source, "A name or a digest");
  command.Argument("NAME", arguments.name, "KIND/NAME:VERSION");
  command.Flag("--force", arguments.force, "Replace a version that has other content");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return Tag(arguments, LoadSettings(flags)); });
}

}  // namespace dsec
