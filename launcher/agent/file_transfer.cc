#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <csignal>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/files.h"
#include "launcher/agent/transfers.h"

namespace dsec::agent {
namespace {

constexpr int kMaxLinks = 40;

void RequireRegular(const struct stat& status, const Path& path) {
  if (S_ISREG(status.st_mode)) return;
  Fail("{} is {}", path.native(), S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
}

// Where a write to `path` would go, which need not exist.
Path FollowLinks(Path path) {
  for (int links = 0; links < kMaxLinks; ++links) {
    std::error_code not_a_link;
    const Path target = read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / target;
  }
  throw SystemError(ELOOP, "cannot write " + path.native());
}

void Replace(const Path& given, std::optional<uint32_t> mode,
             const std::function<void(int)>& write) {
  const Path path = FollowLinks(absolute(given));
  struct stat old{};
  const bool existed = lstat(path.c_str(), &old) == 0;
  if (existed) RequireRegular(old, given);
  if (!path.has_filename()) Fail("{} names a directory", given.native());
  MakeDirectories(path.parent_path(), 0755);

  const Path temporary = path.parent_path() / (".dsec-" + RandomHex(8));
  const Fd file(Check(open(temporary.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600), "cannot write {}",
                      given.native()));
  const Cleanup remove([&] { unlink(temporary.c_str()); });
  write(file.get());
  if ((existed && fchown(file.get(), old.st_uid, old.st_gid) != 0) ||
      fchmod(file.get(), mode.value_or(existed ? old.st_mode & 07777 : 0644)) != 0) {
    FailErrno("cannot set the owner and mode of {}", given.native());
  }
  if (rename(temporary.c_str(), path.c_str()) == 0) return;
  if (errno != EBUSY) FailErrno("cannot write {}", given.native());
  // It is a mount, as /etc/hosts is.
  lseek(file.get(), 0, SEEK_SET);
  CopyStream(file.get(), OpenInside(path, O_WRONLY | O_TRUNC).get(), given.native());
}

}  // namespace

void CopyStream(int from, int to, std::string_view what) {
  char buffer[65536];
  while (const ssize_t count = Check(read(from, buffer, sizeof buffer), "cannot read {}", what)) {
    WriteAll(to, {buffer, static_cast<size_t>(count)}, what);
  }
}

Fd OpenInside(const Path& path, int flags) {
  const open_how how{.flags = static_cast<uint64_t>(flags), .resolve = RESOLVE_NO_MAGICLINKS};
  Fd file(static_cast<int>(Check(syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof how),
                                 "cannot open {}", path.native())));
  struct statfs filesystem{};
  // Under /proc/self, a link would have us send our own memory.
  if (fstatfs(file.get(), &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC) {
    Fail("{} is under /proc; read it with a command", path.native());
  }
  return file;
}

void SendFile(const Path& path) {
  // Without O_NONBLOCK, opening a FIFO would wait.
  const Fd file = OpenInside(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  struct stat status{};
  Check(fstat(file.get(), &status), "cannot examine {}", path.native());
  RequireRegular(status, path);
  CopyStream(file.get(), STDOUT_FILENO, path.native());
}

void ReceiveFile(const Path& path, std::optional<uint32_t> mode) {
  Replace(path, mode, [&](int file) {
    CopyStream(STDIN_FILENO, file, path.native());
    sigset_t pending;
    sigpending(&pending);
    if (sigismember(&pending, SIGTERM) != 0) Fail("the transfer was cut short");
  });
}

void PlaceFile(const File& file) {
  try {
    Replace(file.path, file.mode, [&](int fd) { WriteAll(fd, file.data, file.path); });
  } catch (const Error& error) {
    Fail("{}", error.what());  // It is not the command that is missing.
  }
}

}  // namespace dsec::agent
