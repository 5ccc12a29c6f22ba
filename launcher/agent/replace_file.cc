#include "launcher/agent/replace_file.h"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/files.h"
#include "launcher/agent/transfers.h"

namespace dsec::agent {
namespace {

constexpr int kMaxLinks = 40;
constexpr const char* kAcl = "system.posix_acl_access";

// Returns the file that a write to `path` would reach. That file need not exist.
Path FollowLinks(Path path) {
  for (int links = 0; links < kMaxLinks; ++links) {
    std::error_code not_a_link;
    const Path target = read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / target;
  }
  throw SystemError(ELOOP, "cannot write " + path.native());
}

// Returns the old file's attributes, or nothing if there is no regular file at `path`.
std::optional<struct statx> ExamineOld(const Path& path, const NewFile& file) {
  struct statx old{};
  if (statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &old) != 0) return {};
  if (file.follows_link || S_ISDIR(old.stx_mode)) RequireRegular(old.stx_mode, file.path);
  if (!S_ISREG(old.stx_mode)) return {};
  // The owner needs no write permission, since the owner could change the mode anyway.
  if (old.stx_uid != static_cast<uid_t>(setfsuid(-1)))
    Check(faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS), "cannot write {}",
          file.path.native());
  return old;
}

// Returns false if this user is not allowed to set the owner or one of the xattrs.
bool CopyOwnerAndXattrs(const Path& from, const struct statx& old, int to) {
  return BestEffort([&] {
    Xattrs xattrs = ReadXattrs(from);
    xattrs.erase("security.capability");  // Any write to a file drops this one.
    fremovexattr(to, kAcl);               // It was inherited from the directory.
    // Go in reverse order, to set user.* xattrs before the ACL, which may forbid setting them.
    for (auto xattr = xattrs.rbegin(); xattr != xattrs.rend(); ++xattr) {
      Check(fsetxattr(to, xattr->first.c_str(), xattr->second.data(), xattr->second.size(), 0), "");
    }
    Check(fchown(to, old.stx_uid, old.stx_gid), "");
  });
}

void SetModeAndTime(int fd, std::optional<uint32_t> mode, const NewFile& file) {
  if (mode) Check(fchmod(fd, *mode), "cannot set the mode of {}", file.path.native());
  const timespec times[] = {{.tv_nsec = UTIME_OMIT}, file.modified.value_or(timespec{})};
  // Ignore a failure: only the owner may set the time, and the content matters more.
  if (file.modified) futimens(fd, times);
}

}  // namespace

void ReplaceWholeFile(const NewFile& file, const std::function<void(int)>& write) {
  const Path path = file.follows_link ? FollowLinks(absolute(file.path)) : absolute(file.path);
  const std::string& name = file.path.native();
  const std::optional<struct statx> old = ExamineOld(path, file);
  if (!path.has_filename()) Fail("{} names a directory", name);
  const Path directory = path.parent_path();
  MakeDirectories(directory, 0755);

  // A rename cannot replace a mount point such as /etc/hosts, or a file in a directory that we may
  // not write to. Such a file is overwritten in place.
  const bool in_place = old && ((old->stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 ||
                                faccessat(AT_FDCWD, directory.c_str(), W_OK, AT_EACCESS) != 0);
  const Path temporary = directory / fmt::format("{}{}", kUploadPrefix, RandomHex(8));
  const Cleanup remove([&] { unlink(temporary.c_str()); });
  Fd content(in_place ? memfd_create("upload", 0)
                      : open(directory.c_str(), O_TMPFILE | O_RDWR, 0600));
  // Before Linux 6.10, overlayfs lacks O_TMPFILE, so fall back to a named temporary file.
  const bool named = !content && errno == EOPNOTSUPP;
  if (named) content.Reset(open(temporary.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600));
  write(Check(content.get(), "cannot write {}", name));

  if (in_place || (old && !CopyOwnerAndXattrs(path, *old, content.get()))) {
    const Fd target = OpenInside(path, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_NONBLOCK);
    lseek(content.get(), 0, SEEK_SET);
    CopyStream(content.get(), target.get(), name);
    return SetModeAndTime(target.get(),
                          file.mode == (old->stx_mode & 07777U) ? std::nullopt : file.mode, file);
  }
  SetModeAndTime(content.get(), file.mode.value_or(old ? old->stx_mode & 07777 : 0644), file);
  if (!named) {
    Check(linkat(AT_FDCWD, PathOfFd(content.get()).c_str(), AT_FDCWD, temporary.c_str(),
                 AT_SYMLINK_FOLLOW),
          "cannot write {}", name);
  }
  Check(rename(temporary.c_str(), path.c_str()), "cannot write {}", name);
}

}  // namespace dsec::agent
