#include "fs/client/node_checks.h"

#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/units.h"
#include "fs/client/node_client.h"
#include "layerstore/core/store_address.h"

namespace dsec {
namespace {

using Level = Finding::Level;

// fsopen() also loads the filesystem's module, which reading /proc/filesystems would not do.
Finding CheckFilesystem(const char* type, const char* remedy) {
  if (Fd(fsopen(type, FSOPEN_CLOEXEC)))
    return {Level::kOk, type, "the kernel supports this filesystem"};
  const int number = errno;
  return {Level::kFailure, type, SystemError(number, "cannot use this filesystem").what(),
          number == EPERM ? "run this with sudo" : remedy};
}

Finding CheckDevice(const char* subject, const char* path, Level level, const char* remedy) {
  if (Fd(open(path, O_RDWR | O_CLOEXEC)))
    return {Level::kOk, subject, fmt::format("{} opens", path)};
  const int number = errno;
  return {level, subject, SystemError(number, fmt::format("cannot open {}", path)).what(),
          number == EACCES ? "run this with sudo" : remedy};
}

Finding CheckRoot(const Path& root, uint64_t cache_room) {
  constexpr const char* kRemedy = "choose a --root on a local disk with ext4, XFS or Btrfs";
  Path existing = root;
  struct statfs status{};
  while (statfs(existing.c_str(), &status) != 0 && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  const auto type = static_cast<uint32_t>(status.f_type);
  if (type == OVERLAYFS_SUPER_MAGIC || type == NFS_SUPER_MAGIC || type == FUSE_SUPER_MAGIC) {
    return {Level::kFailure, "root", root.native() + " cannot hold writable layers", kRemedy};
  }
  if (type == TMPFS_MAGIC) {
    return {Level::kWarning, "root", root.native() + " is on tmpfs, so the cache takes memory",
            kRemedy};
  }
  const uint64_t free = status.f_bavail * status.f_bsize;
  const std::string detail = fmt::format("{} has {} free", root.native(), FormatSize(free));
  if (free >= cache_room) return {Level::kOk, "root", detail};
  return {Level::kWarning, "root",
          fmt::format("{}, and the cache may take {} more", detail, FormatSize(cache_room)),
          "free some space, or lower cache_size and run `dsecfsd restart`"};
}

Finding CheckStore(NodeClient& client, const std::string& store) {
  try {
    const auto found = client.Call(protocol::ProbeStore{AddressOf(store)});
    if (found.exists) return {Level::kOk, "store", found.name + " answers"};
    if (!found.writable) {
      return {Level::kFailure, "store", found.name + " answers, but is not a store",
              "give the address at which a store's directory is served"};
    }
    return {Level::kWarning, "store", found.name + " has no layers yet",
            "build one with `mkdsec-layer build`, or give another --store"};
  } catch (const Error& error) {
    return {Level::kFailure, "store", error.what(), "fix that problem, or give another --store"};
  }
}

}  // namespace

std::vector<Finding> CheckNode(const Path& root, const std::vector<std::string>& stores) {
  std::vector<Finding> findings = {
      CheckDevice("fuse", "/dev/fuse", Level::kFailure, "run `modprobe fuse`"),
      CheckFilesystem("erofs",
                      "run `modprobe erofs`; on Ubuntu, install linux-modules-extra first"),
      CheckFilesystem("overlay", "run `modprobe overlay`"),
      CheckDevice("loop", "/dev/loop-control", Level::kWarning,
                  "run `modprobe loop`; layers are mounted through loop devices")};
  uint64_t cache_room = 0;
  try {
    NodeClient client = NodeClient::Connect(NodeRoot(root));
    auto status = client.Call(protocol::Status{});
    const uint64_t used = status.counters["cache_bytes"];
    const uint64_t capacity = status.counters["cache_capacity"];
    cache_room = capacity - std::min(used, capacity);
    findings.push_back(
        {Level::kOk, "daemon", fmt::format("dsecfsd runs as process {}", status.pid)});
    findings.push_back(
        status.cache_problem.empty()
            ? Finding{Level::kOk, "cache", FormatSize(used) + " of " + FormatSize(capacity)}
            : Finding{Level::kFailure, "cache", status.cache_problem,
                      "free some space under the root, or check its disk"});
    for (const std::string& store : stores) findings.push_back(CheckStore(client, store));
  } catch (const Error& error) {
    findings.push_back(
        {Level::kFailure, "daemon", error.what(),
         "fix this first, since the store and the cache are checked through the daemon"});
  }
  findings.push_back(CheckRoot(root, cache_room));
  return findings;
}

}  // namespace dsec
