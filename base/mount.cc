#include "base/mount.h"

#include <sched.h>
#include <sys/mount.h>

#include "base/error.h"

namespace dsec {

Mount::Mount(const std::string& source, const Path& target, const std::string& type,
             unsigned long flags, const std::string& options) {
  Check(mount(source.c_str(), target.c_str(), type.c_str(), flags, options.c_str()),
        "cannot mount {} on {}", type.empty() ? source : type, target.native());
  target_ = target;
}

Mount::~Mount() {
  if (!target_.empty()) umount2(target_.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
}

Fd CloneMount(const Path& path) {
  return Fd(Check(open_tree(AT_FDCWD, path.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC),
                  "cannot bind {}", path.native()));
}

void AttachMount(int detached, const Path& target) {
  Check(move_mount(detached, "", AT_FDCWD, target.c_str(),
                   MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS),
        "cannot mount on {}", target.native());
}

void EnterPrivateMountNamespace() {
  if (unshare(CLONE_NEWNS) != 0) {
    if (errno == EPERM) Fail("mounting needs root (CAP_SYS_ADMIN); run this with sudo");
    FailErrno("cannot make a mount namespace");
  }
  Check(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "cannot make mounts private");
}

}  // namespace dsec
