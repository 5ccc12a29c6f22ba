#include "launcher/container/command.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "launcher/container/protocol.h"

namespace dsec {
namespace {

// Docker's default set. They count only inside the container's user namespace.
constexpr int kCapabilities[] = {
    CAP_AUDIT_WRITE, CAP_CHOWN,   CAP_DAC_OVERRIDE,     CAP_FOWNER,     CAP_FSETID,
    CAP_KILL,        CAP_MKNOD,   CAP_NET_BIND_SERVICE, CAP_NET_RAW,    CAP_SETFCAP,
    CAP_SETGID,      CAP_SETPCAP, CAP_SETUID,           CAP_SYS_CHROOT,
};

// Room for some 200,000 accounts. An image can make the file endless.
constexpr size_t kMaxAccountFileBytes = 16 * kMiB;

// Anything but a regular file counts as empty: a FIFO or a device could keep us waiting.
std::string ReadAccountFile(const char* path) {
  struct stat status{};
  if (stat(path, &status) == 0)
    return S_ISREG(status.st_mode) ? ReadFile(path, kMaxAccountFileBytes) : "";
  if (errno == EIO) FailErrno("cannot read the environment's {}", path);
  return "";
}

void EnterDirectory(const Path& directory) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error || chdir(directory.c_str()) != 0) {
    Fail("cannot work in {}: {}; choose another directory with -w", directory.native(),
         error ? error.message() : std::strerror(errno));
  }
}

void DropCapabilities() {
  uint32_t kept = 0;
  for (const int capability : kCapabilities) kept |= 1U << capability;
  for (int capability = 0;; ++capability) {
    if (capability < 32 && (kept & (1U << capability)) != 0) continue;
    if (prctl(PR_CAPBSET_DROP, capability) == 0) continue;
    if (errno == EINVAL) break;  // Past the last that this kernel has.
    FailErrno("cannot drop capabilities");
  }
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct sets[2] = {{.effective = kept, .permitted = kept}};
  Check(syscall(SYS_capset, &header, sets), "cannot drop capabilities");
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

// Searches the command's own PATH. Unlike execvp(), it never hands a file to /bin/sh.
[[noreturn]] void Execute(ProcessSpec& process) {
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

int StatusFor(const Error& exec_error) {
  if (exec_error.kind() == ErrorKind::kNotFound) return kStatusNotFound;
  // A layer that cannot be read is no fault of the command's.
  return exec_error.error_number() == EIO ? kStatusOurFailure : kStatusCannotRun;
}

}  // namespace

PreparedCommand::PreparedCommand(ProcessSpec process)
    : process_(std::move(process)),
      account_(ResolveAccount(process_.user, ReadAccountFile("/etc/passwd"),
                              ReadAccountFile("/etc/group"))) {
  for (const id_t id : {account_.uid, account_.groups.back()}) {
    if (id >= kIdCount) Fail("a sandbox has no id {}; choose one below {}", id, kIdCount);
  }
  process_.variables.try_emplace("HOME", account_.home);
  EnterDirectory(process_.directory);
  if (process_.streams == StreamLayout::kTerminal) {
    MakeTerminal();
  } else {
    MakePipes();
  }
}

void PreparedCommand::MakePipes() {
  const auto connect = [this](int number) {
    Pipe pipe = MakePipe();
    Check(fchmod(pipe.read_end.get(), 0666), "cannot open a pipe to all users");
    const bool inward = number == STDIN_FILENO;
    streams_[number] = std::move(inward ? pipe.read_end : pipe.write_end);
    outer_ends_.push_back(std::move(inward ? pipe.write_end : pipe.read_end));
  };
  connect(STDOUT_FILENO);
  if (process_.streams == StreamLayout::kSeparate) {
    connect(STDERR_FILENO);
  } else {
    streams_[STDERR_FILENO] = Duplicate(streams_[STDOUT_FILENO].get());
  }
  if (process_.has_input) {
    connect(STDIN_FILENO);
  } else {
    streams_[STDIN_FILENO] = Open("/dev/null", O_RDWR);
  }
}

void PreparedCommand::MakeTerminal() {
  Fd master = Open("/dev/ptmx", O_RDWR | O_NOCTTY);
  Check(unlockpt(master.get()), "cannot unlock a terminal");
  for (Fd& stream : streams_) stream = Open("/dev/pts/0", O_RDWR | O_NOCTTY);
  if (chown("/dev/pts/0", account_.uid, -1) != 0 || chmod("/dev/pts/0", 0666) != 0 ||
      symlink("pts/0", "/dev/console") != 0) {
    FailErrno("cannot hand the terminal over");
  }
  if (process_.has_input) outer_ends_.push_back(Duplicate(master.get()));
  outer_ends_.push_back(std::move(master));
}

std::vector<int> PreparedCommand::outer_ends() const {
  std::vector<int> ends;
  ends.reserve(outer_ends_.size());
  for (const Fd& end : outer_ends_) ends.push_back(end.get());
  return ends;
}

void PreparedCommand::TakeStreamsAndUser() const {
  Check(setsid(), "cannot start a session");
  for (int number = 0; number < 3; ++number) {
    Check(dup2(streams_[number].get(), number), "cannot connect the command's streams");
  }
  if (process_.streams == StreamLayout::kTerminal) {
    Check(ioctl(STDIN_FILENO, TIOCSCTTY, 0), "cannot take the terminal");
  }
  const auto& [uid, gid, groups, home] = account_;
  if (setgroups(groups.size(), groups.data()) != 0 || setresgid(gid, gid, gid) != 0 ||
      setresuid(uid, uid, uid) != 0) {
    FailErrno("cannot become user {}", account_.uid);
  }
}

pid_t PreparedCommand::Start(int control) {
  outer_ends_.clear();
  DropCapabilities();
  const pid_t pid = Check(fork(), "cannot start the command");
  if (pid == 0) {
    bool executing = false;
    try {
      TakeStreamsAndUser();
      executing = true;
      Execute(process_);
    } catch (const Error& error) {
      Tell(control, Say::kFailure, error.what());
      _exit(executing ? StatusFor(error) : kStatusOurFailure);
    }
  }
  // A pipe should end when the command closes it. A terminal must not, as it can be opened again.
  if (process_.streams != StreamLayout::kTerminal) {
    for (Fd& stream : streams_) stream.Reset();
  }
  return pid;
}

}  // namespace dsec
