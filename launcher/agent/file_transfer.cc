#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "launcher/agent/replace_file.h"
#include "launcher/agent/transfers.h"

namespace dsec::agent {

void RequireRegular(mode_t mode, const Path& path) {
  if (S_ISREG(mode)) return;
  Fail("{} is {}", path.native(), S_ISDIR(mode) ? "a directory" : "not a regular file");
}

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
  // Otherwise a link into /proc/self could make us send our own memory.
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
  RequireRegular(status.st_mode, path);
  CopyStream(file.get(), STDOUT_FILENO, path.native());
}

void ReceiveFile(const Path& path, std::optional<uint32_t> mode) {
  ReplaceWholeFile({.path = path, .mode = mode}, [&](int file) {
    CopyStream(STDIN_FILENO, file, path.native());
    sigset_t pending;
    sigpending(&pending);
    if (sigismember(&pending, SIGTERM) != 0) Fail("the transfer was cut short");
  });
}

void PlaceFile(const File& file) {
  try {
    ReplaceWholeFile({.path = file.path, .mode = file.mode},
                     [&](int fd) { WriteAll(fd, file.data, file.path); });
  } catch (const Error& error) {
    Fail("{}", error.what());  // Drop the error's kind: kNotFound would mean "no such command".
  }
}

}  // namespace dsec::agent
