#include "launcher/backends/vm/boot/untrusted_tree.h"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

namespace dsec {

Fd UntrustedTree::Find(const Path& path, mode_t type) const {
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_XDEV};
  long result = 0;
  // Retry on EAGAIN, which the kernel returns for ".." after any concurrent mount or rename.
  while ((result = syscall(SYS_openat2, root_, path.c_str(), &how, sizeof how)) < 0) {
    if (errno == ENOENT || errno == ENOTDIR) return {};
    if (errno != EAGAIN) FailErrno("cannot open {}", Printable(path.native()));
  }
  Fd found(static_cast<int>(result));
  struct stat status{};
  Check(fstat(found.get(), &status), "cannot examine {}", Printable(path.native()));
  if ((status.st_mode & S_IFMT) != type) {
    Fail("{} is not a {}", Printable(path.native()), type == S_IFDIR ? "directory" : "plain file");
  }
  return found;
}

Fd UntrustedTree::OpenFile(const Path& path) const {
  const Fd found = Find(path, S_IFREG);
  return found ? Open(PathOfFd(found.get()), O_RDONLY) : Fd();
}

std::optional<std::string> UntrustedTree::Read(const Path& path, size_t limit) const {
  const Fd file = OpenFile(path);
  if (!file) return std::nullopt;
  const std::string what = Printable(path.native());
  // Check the size first, so that an oversized file is never fetched from the store.
  if (std::filesystem::file_size(PathOfFd(file.get())) > limit) {
    Fail("{} is larger than the limit of {} bytes", what, limit);
  }
  return ReadToEnd(file.get(), what, limit);
}

std::vector<std::string> UntrustedTree::List(const Path& directory, size_t max_names) const {
  const Fd found = Find(directory, S_IFDIR);
  if (!found) return {};
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(PathOfFd(found.get()), error), end;
       !error && entry != end; entry.increment(error)) {
    if (names.size() == max_names) {
      Fail("{} has more than {} entries", directory.native(), max_names);
    }
    names.push_back(entry->path().filename());
  }
  if (error) throw SystemError(error.value(), "cannot list " + directory.native());
  return names;
}

}  // namespace dsec
