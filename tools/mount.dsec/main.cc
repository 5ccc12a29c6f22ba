#include <sys/mount.h>

#include "base/error.h"
#include "fs/environment_mount.h"
#include "tools/common/command_line.h"
#include "tools/common/settings.h"

namespace dsec {
namespace {

struct Arguments {
  std::string environment;
  std::string directory;
  std::vector<std::string> option_lists;
};

// As in mount(8), double quotes keep a comma in a value.
std::vector<std::string> SplitOptions(const std::string& list) {
  std::vector<std::string> options(1);
  bool quoted = false;
  for (const char letter : list) {
    if (letter == '"') {
      quoted = !quoted;
    } else if (letter == ',' && !quoted) {
      options.emplace_back();
    } else {
      options.back() += letter;
    }
  }
  if (quoted) Fail(ErrorKind::kUsage, "-o {} has a quote that is not closed", list);
  return options;
}

bool ApplySwitch(const std::string& name, MountOptions& options) {
  constexpr std::pair<std::string_view, uint64_t> kPermissions[] = {
      {"dev", MOUNT_ATTR_NODEV}, {"suid", MOUNT_ATTR_NOSUID}, {"exec", MOUNT_ATTR_NOEXEC}};
  for (const auto& [permission, denial] : kPermissions) {
    if (name == permission || name == fmt::format("no{}", permission)) {
      options.attributes =
          name == permission ? options.attributes & ~denial : options.attributes | denial;
      return true;
    }
  }
  if (name == "ro" || name == "rw") options.read_only = name == "ro";
  // The last three are for whoever reads fstab, and mount(8) passes them on.
  return name == "ro" || name == "rw" || name.empty() || name == "defaults" || name == "nofail" ||
         name == "_netdev";
}

void ApplyOption(const std::string& option, MountOptions& options, SettingFlags& flags) {
  if (ApplySwitch(option, options)) return;
  const size_t equals = option.find('=');
  const std::string name = option.substr(0, equals);
  const std::string value = equals == std::string::npos ? "" : option.substr(equals + 1);
  const bool is_setting = name == "store" || name == "root" || name == "driver";
  if (!is_setting && name != "upper" && name != "profile_from") {
    Fail(ErrorKind::kUsage,
         "unknown option '{}'; the options are ro, rw, nodev, nosuid, noexec, store=, root=, "
         "upper=, driver= and profile_from=",
         option);
  }
  if (value.empty()) Fail(ErrorKind::kUsage, "the option {0} needs a value; write {0}=…", name);
  if (is_setting) {
    flags[name].push_back(value);
  } else if (name == "upper") {
    options.upper = AbsoluteDirectory(value);
  } else {
    options.profile_from = value;
  }
}

int MountEnvironment(const Arguments& arguments, SettingFlags flags) {
  MountOptions options{.environment = arguments.environment};
  for (const std::string& list : arguments.option_lists) {
    for (const std::string& option : SplitOptions(list)) ApplyOption(option, options, flags);
  }
  const Settings settings = LoadSettings(flags);
  options.root = settings.root;
  options.stores = settings.stores;
  options.driver = settings.driver;
  if (!std::filesystem::is_directory(arguments.directory)) {
    Fail("the mount point {} is not a directory; make it first", arguments.directory);
  }
  EnvironmentMount(options).AttachAt(arguments.directory);
  return 0;
}

void Define(Command program) {
  auto& arguments = program.State<Arguments>();
  program.Argument("ENV", arguments.environment, "Layers and environments, with commas between");
  program.Argument("DIR", arguments.directory, "The mount point");
  program.Option("-o", "OPTIONS", arguments.option_lists,
                 "ro, nodev, nosuid, noexec, store=STORE, root=DIR, upper=DIR, driver=file|loop, "
                 "profile_from=ENV");
  const SettingFlags& flags = AddSettingFlags(program);
  program.OnRun([&] { return MountEnvironment(arguments, flags); });
}

}  // namespace
}  // namespace dsec

int main(int argc, char** argv) {
  return dsec::RunProgram("mount.dsec", "Mounts an environment. umount undoes it", argc, argv,
                          dsec::Define);
}
