#include "launcher/agent/execute.h"

#include <grp.h>
#include <linux/sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec {
namespace {

// Enough for about 200,000 accounts. Without a limit, an environment could supply an endless file.
constexpr size_t kMaxAccountFileBytes = 16 * kMiB;

// Anything but a regular file counts as empty, because reading a FIFO or a device could block.
std::string ReadAccountFile(const char* path) {
  struct stat status{};
  if (stat(path, &status) == 0)
    return S_ISREG(status.st_mode) ? ReadFile(path, kMaxAccountFileBytes) : "";
  if (errno == EIO) FailErrno("cannot read the environment's {}", path);
  return "";
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

}  // namespace

pid_t ForkInto(int cgroup, uint64_t flags, int exit_signal) {
  // Use clone3() only when a cgroup needs it, because some hosts' seccomp filters refuse it.
  if (cgroup < 0) return static_cast<pid_t>(syscall(SYS_clone, flags | exit_signal, 0, 0, 0, 0));
  clone_args arguments{.flags = flags | CLONE_INTO_CGROUP,
                       .exit_signal = static_cast<uint64_t>(exit_signal),
                       .cgroup = static_cast<uint64_t>(cgroup)};
  return static_cast<pid_t>(syscall(SYS_clone3, &arguments, sizeof arguments));
}

Account LookUpAccount(const std::string& user) {
  return ResolveAccount(user, ReadAccountFile("/etc/passwd"), ReadAccountFile("/etc/group"));
}

void EnterDirectory(const Path& directory) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error || chdir(directory.c_str()) != 0) {
    Fail("cannot work in {}: {}; choose another directory with -w", directory.native(),
         error ? error.message() : std::strerror(errno));
  }
}

void BecomeUser(const Account& account) {
  const auto& [uid, gid, groups, home] = account;
  if (setgroups(groups.size(), groups.data()) != 0 || setresgid(gid, gid, gid) != 0 ||
      setresuid(uid, uid, uid) != 0) {
    FailErrno("cannot become user {}", account.uid);
  }
}

void Execute(ProcessSpec process) {
  std::vector<std::string> variables;
  variables.reserve(process.variables.size());
  for (const auto& [name, value] : process.variables) {
    variables.push_back(fmt::format("{}={}", name, value));
  }
  const std::string& name = process.arguments[0];
  const std::string& path = process.variables["PATH"];
  const bool search = !name.empty() && name.find('/') == std::string::npos;
  std::optional<Path> refused;
  for (const std::string_view directory : Split(search ? path : std::string_view(), ':')) {
    const Path file = Path(directory) / name;
    execve(file.c_str(), Pointers(process.arguments).data(), Pointers(variables).data());
    const int error = errno;
    if (error != ENOENT && error != ENOTDIR && error != EACCES) {
      throw SystemError(error, "cannot run " + file.native());
    }
    const bool exists = access(file.c_str(), F_OK) == 0;
    if (error == EACCES && (exists || !search) && !refused) refused = file;
    if (error == ENOENT && exists) {
      Fail(ErrorKind::kNotFound,
           "cannot run {}: the environment lacks its interpreter or loader; "
           "add the layer that has it",
           file.native());
    }
  }
  if (refused) throw SystemError(EACCES, "cannot run " + refused->native());
  Fail(ErrorKind::kNotFound, "the environment has no '{}'{}; check the name and the layers", name,
       search ? " on its PATH, " + path : "");
}

}  // namespace dsec
