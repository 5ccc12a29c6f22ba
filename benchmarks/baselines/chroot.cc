#include "benchmarks/baselines/chroot.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/error.h"

namespace dsec {
namespace {

// The new mount is unmounted together with `root`.
void MountWithin(const Path& root, const std::string& name, const std::string& source,
                 const std::string& type, unsigned long flags = 0) {
  const Path target = root / name;
  if (is_symlink(target)) Fail("the image's /{} is a link, so a chroot cannot mount there", name);
  if (!exists(target)) MakeDirectories(target);
  Mount(source, target, type, flags).Release();
}

void MakeShared(const Path& directory) {
  MakeDirectories(directory);
  Check(chmod(directory.c_str(), 01777), "cannot set the mode of {}", directory.native());
}

void FillDev(const Path& dev) {
  constexpr unsigned kMemoryDevices = 1;
  for (const auto& [name, minor] :
       {std::pair{"null", 3}, {"zero", 5}, {"full", 7}, {"random", 8}, {"urandom", 9}}) {
    const Path path = dev / name;
    Check(mknod(path.c_str(), S_IFCHR, makedev(kMemoryDevices, minor)), "cannot make /dev/{}",
          name);
    Check(chmod(path.c_str(), 0666), "cannot set the mode of /dev/{}", name);
  }
  for (const auto& [name, target] :
       {std::pair{"fd", ""}, {"stdin", "/0"}, {"stdout", "/1"}, {"stderr", "/2"}}) {
    create_symlink(Path(std::string("/proc/self/fd") + target), dev / name);
  }
  MakeShared(dev / "shm");
}

}  // namespace

Chroot::Chroot(const Session& session, const Path& tree, Writes writes)
    : directory_(session.scratch()) {
  if (writes == Writes::kToOverlay) {
    root_ = MountOverlay(tree, directory_.path());
  } else {
    MakeDirectories(directory_.path() / "root");
    root_ = Mount(tree, directory_.path() / "root", "", MS_BIND);
    Mount("", root(), "", MS_REMOUNT | MS_BIND | MS_RDONLY).Release();
    MakeShared(directory_.path() / "tmp");
    MountWithin(root(), "tmp", directory_.path() / "tmp", "", MS_BIND);
  }
  MountWithin(root(), "proc", "proc", "proc");
  MountWithin(root(), "dev", "tmpfs", "tmpfs");
  FillDev(root() / "dev");
}

Sample Chroot::Run(const Job& job) const {
  return Measure({.command = job.command,
                  .variables = job.variables,
                  .expected_output = job.expected_output,
                  .root = root(),
                  .directory = job.directory,
                  .uid = job.uid,
                  .gid = job.gid});
}

Mount MountOverlay(const Path& lower, const Path& directory) {
  for (const char* name : {"root", "upper", "work"}) MakeDirectories(directory / name);
  // Name the directories by descriptor, which keeps commas and colons out of the mount options.
  const Fd below = Open(lower, O_PATH);
  const Fd own = Open(directory, O_PATH);
  // Without `volatile`, unmounting would sync the whole filesystem.
  return {"overlay", directory / "root", "overlay", 0,
          fmt::format("lowerdir={0},upperdir={1}/upper,workdir={1}/work,volatile",
                      PathOfFd(below.get()).native(), PathOfFd(own.get()).native())};
}

}  // namespace dsec
