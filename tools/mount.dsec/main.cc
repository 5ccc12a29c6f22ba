#include <sys/mount.h>
#include <unistd.h>

#include "base/error.h"
#include "base/notice.h"
#include "fs/fuse_client/tree_mount.h"
#include "layerstore/core/names.h"
#include "tools/mount.dsec/options.h"

namespace dsec {
namespace {

// The exit statuses that mount(8) uses.
constexpr int kWrongUsage = 1;
constexpr int kMountFailed = 32;

struct Arguments {
  std::string environment;
  std::string directory;
  std::vector<std::string> option_lists;
  bool sloppy = false;
  bool fake = false;
  bool verbose = false;
  bool no_mtab = false;
  std::optional<std::string> type;
};

bool KernelCanCompose() {
  return geteuid() == 0 && Fd(fsopen("erofs", FSOPEN_CLOEXEC)) &&
         Fd(fsopen("overlay", FSOPEN_CLOEXEC));
}

// A remount can change only the mount's flags.
void Remount(const MountOptions& options, const Path& directory) {
  mount_attr change{
      .attr_set = options.attributes | (options.read_only ? MOUNT_ATTR_RDONLY : 0),
      .attr_clr = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC};
  Check(mount_setattr(AT_FDCWD, directory.c_str(), 0, &change, sizeof change), "cannot remount {}",
        directory.native());
}

void MountNew(const MountOptions& options, const Path& directory) {
  const bool falls_back = options.driver == "auto" && !options.upper && !KernelCanCompose();
  if (options.driver != "fuse" && !falls_back) return EnvironmentMount(options).AttachAt(directory);
  MountTree(options, directory);
  if (falls_back && !options.read_only) {
    Warn(fmt::format(
        "{} is mounted read-only, with driver=fuse; writing needs root, EROFS and overlayfs",
        directory.native()));
  }
}

int MountEnvironment(const Arguments& arguments, const SettingFlags& flags) {
  auto [options, given, remount] =
      ParseMountOptions(arguments.option_lists, flags, arguments.sloppy);
  ParseEnvironment(arguments.environment);
  const Settings settings = LoadSettings(given);
  if (!arguments.fake) ClearDeadMount(arguments.directory);
  if (std::error_code absent; !std::filesystem::is_directory(arguments.directory, absent)) {
    Fail("the mount point {} is not a directory; make it first", arguments.directory);
  }
  const Path directory = AbsoluteDirectory(arguments.directory);
  options.environment = arguments.environment;
  options.root = settings.root;
  options.stores = settings.stores;
  options.driver = settings.driver;
  options.user = "the mount at " + directory.native();
  if (!arguments.fake) (remount ? Remount : MountNew)(options, directory);
  if (arguments.verbose)
    fmt::print("mount.dsec: {} mounted on {}\n", arguments.environment, directory.native());
  return 0;
}

void Define(Command program) {
  auto& arguments = program.State<Arguments>();
  program.Argument("ENV", arguments.environment,
                   "A comma-separated list of layers and environments");
  program.Argument("DIR", arguments.directory, "The mount point");
  program.Option("-o", "OPTIONS", arguments.option_lists,
                 "ro, allow_dev, allow_suid, noexec, remount, store=STORE, root=DIR, upper=DIR, "
                 "driver=file|loop|fuse, profile_from=ENV");
  program.Flag("-s", arguments.sloppy, "Ignore unknown options");
  program.Flag("-f", arguments.fake, "Check the arguments, and mount nothing");
  program.Flag("-v", arguments.verbose, "Print what was mounted");
  program.Flag("-n", arguments.no_mtab, "Ignored; accepted because mount(8) passes it");
  program.Option("-t", "TYPE", arguments.type, "Ignored; accepted because mount(8) passes it");
  const SettingFlags& flags = AddSettingFlags(program);
  program.FailureStatus(kMountFailed, kWrongUsage);
  program.OnRun([&] { return MountEnvironment(arguments, flags); });
}

}  // namespace
}  // namespace dsec

int main(int argc, char** argv) {
  return dsec::RunProgram("mount.dsec",
                          "Mounts an environment on a directory. Use umount to unmount it", argc,
                          argv, dsec::Define);
}
