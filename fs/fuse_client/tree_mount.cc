#include "fs/fuse_client/tree_mount.h"

#define FUSE_USE_VERSION 34
#include <fuse.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "fs/client/node_client.h"
#include "layerstore/core/store_address.h"

namespace dsec {
namespace {

constexpr const char* kHelper = "fusermount3";

std::string libfuse_message;

void SaveLibfuseMessage(fuse_log_level /*level*/, const char* format, va_list arguments) {
  std::array<char, 512> line{};
  std::vsnprintf(line.data(), line.size(), format, arguments);
  libfuse_message = Trim(line.data());
}

void CheckMayMount(const Path& directory) {
  if (!Fd(open("/dev/fuse", O_RDWR | O_CLOEXEC))) {
    const bool absent = errno != EACCES && errno != EPERM;
    Fail("{}; {}", SystemError(errno, "cannot open /dev/fuse").what(),
         absent ? "run `modprobe fuse`" : "check its mode, which is usually 666");
  }
  if (geteuid() == 0) return;
  if (!FindOnPath(kHelper)) Fail("mounting without root needs {}; install fuse3", kHelper);
  Check(access(directory.c_str(), W_OK), "cannot mount on {}", directory.native());
}

// The environment's name has been validated, so a comma is the only character in it that FUSE needs
// escaped.
std::string OptionsFor(const MountOptions& options) {
  std::string list = "ro,subtype=dsec,fsname=";
  for (const char letter : SourceInMountTable(options.environment)) {
    if (letter == ',') list += '\\';
    list += letter;
  }
  if ((options.attributes & MOUNT_ATTR_NOEXEC) != 0) list += ",noexec";
  if (geteuid() != 0) return list;
  list += ",allow_other,default_permissions";
  if ((options.attributes & MOUNT_ATTR_NODEV) == 0) list += ",dev";
  if ((options.attributes & MOUNT_ATTR_NOSUID) == 0) list += ",suid";
  return list;
}

void Detach(const Path& directory) {
  if (umount2(directory.c_str(), MNT_DETACH) != 0) RunCommand({kHelper, "-uz", "--", directory});
}

}  // namespace

void MountTree(const MountOptions& options, const Path& directory) {
  ParseEnvironment(options.environment);
  if (options.upper)
    Fail(ErrorKind::kUsage,
         "driver=fuse is read-only; leave out upper, or mount as root with another driver");
  CheckMayMount(directory);
  const protocol::OpenTree request{RandomHex(8),
                                   {options.environment, options.user},
                                   AddressesOf(options.stores),
                                   options.profile_from};
  Fd device;
  Cleanup undo;
  RetryAcrossRestarts(NodeRoot(options.root), [&](NodeClient& client) {
    client.Call(request);
    if (!device) {
      fuse_set_log_func(SaveLibfuseMessage);
      device.Reset(fuse_open_channel(directory.c_str(), OptionsFor(options).c_str()));
      if (!device)
        Fail("cannot mount on {}: {}", directory.native(),
             libfuse_message.empty() ? "FUSE gave no reason" : libfuse_message);
      undo = Cleanup([&] {
        device.Reset();
        Detach(directory);
      });
    }
    client.Call(protocol::ServeTree{}, {device.get()});
  });
  undo.Cancel();
}

void ClearDeadMount(const Path& directory) {
  struct statfs status{};
  if (statfs(directory.c_str(), &status) == 0 || errno != ENOTCONN) return;
  // Unmount only a DSec mount. A dead filesystem answers no calls, so its type is looked up in the
  // mount table by the mount's id.
  const Fd top(open(directory.c_str(), O_PATH | O_CLOEXEC));
  if (!top) return;
  const std::string facts = ReadFile(fmt::format("/proc/self/fdinfo/{}", top.get()));
  const std::string mounts = ReadFile("/proc/self/mountinfo");
  const bool is_ours = std::ranges::any_of(Split(mounts, '\n'), [&](std::string_view line) {
    return line.find(" - fuse.dsec ") != std::string_view::npos &&
           facts.find(fmt::format("mnt_id:\t{}\n", Split(line, ' ')[0])) != std::string::npos;
  });
  if (is_ours) Detach(directory);
}

}  // namespace dsec
