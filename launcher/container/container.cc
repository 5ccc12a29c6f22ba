#include "launcher/container/container.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "base/mount.h"
#include "base/socket.h"
#include "launcher/container/file_tree.h"
#include "launcher/container/init.h"
#include "launcher/container/protocol.h"

namespace dsec {
namespace {

// Opens /dev/null on each standard descriptor that is closed, so that no other file takes its
// number and is mistaken for it.
void ReserveStandardStreams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) Check(open("/dev/null", O_RDWR), "cannot open /dev/null");
  }
}

Fd OpenOwnMountNamespace() { return Open("/proc/thread-self/ns/mnt", O_RDONLY); }

// Runs `visit`, which may move this thread to another mount namespace, and comes back.
void ThenComeBack(const std::function<void()>& visit) {
  const Fd home = OpenOwnMountNamespace();
  const Fd root = Open("/", O_PATH);
  const Fd directory = Open(".", O_PATH);
  const auto come_back = [&] {
    if (setns(home.get(), CLONE_NEWNS) != 0 || fchdir(root.get()) != 0 || chroot(".") != 0 ||
        fchdir(directory.get()) != 0) {
      FailErrno("cannot return to our own mount namespace");
    }
  };
  try {
    visit();
  } catch (...) {
    BestEffort(come_back);
    throw;
  }
  come_back();
}

// Like fork(), with the child as pid 1 and all-powerful in a new user namespace. Its end sends no
// SIGCHLD, so its status is kept even if our parent left that signal ignored.
pid_t ForkInit() {
  const long pid = syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWPID, 0, 0, 0, 0);
  if (pid >= 0) return static_cast<pid_t>(pid);
  if (errno == ENOSPC) {
    Fail(
        "no more namespaces are allowed; raise the sysctls user.max_user_namespaces and "
        "user.max_pid_namespaces");
  }
  if (errno == EPERM || errno == EINVAL) {
    Fail(
        "the kernel refuses a user namespace; run outside any chroot or unprivileged container, "
        "on a kernel with CONFIG_USER_NS");
  }
  FailErrno("cannot start the sandbox");
}

void MapIds(const Path& process) {
  const std::string map = fmt::format("0 {} {}\n", kFirstHostId, kIdCount);
  if (!BestEffort([&] {
        WriteFile(process / "uid_map", map);
        WriteFile(process / "gid_map", map);
      })) {
    Fail(
        "cannot give the sandbox the ids from {} up; run as the machine's own root, outside any "
        "user namespace",
        kFirstHostId);
  }
}

bool Is(const std::optional<Message>& message, Say kind) {
  return message && message->bytes.starts_with(static_cast<char>(kind));
}

}  // namespace

Container::Container() {
  if (geteuid() != 0) Fail("sandboxes need root; run this with sudo");
  ReserveStandardStreams();
  auto sockets = MakeSocketPair();
  control_ = std::move(sockets.first);
  // Init starts in a mount namespace that is ours but private. We stage its tree there, and it
  // then takes a copy, in which the kernel locks flags such as nodev against it.
  ThenComeBack([&] {
    EnterPrivateMountNamespace();
    staging_namespace_ = OpenOwnMountNamespace();
    const pid_t pid = ForkInit();
    if (pid == 0) RunInit(sockets.second.get());
    init_ = Process(pid);
  });
  ended_ = OpenPidFd(init_.pid());
  const Path process = fmt::format("/proc/{}", init_.pid());
  MapIds(process);
  user_namespace_ = Open(process / "ns/user", O_RDONLY);
  Tell(control_.get(), Say::kMapped);
}

OwnerMapping Container::owners() const {
  return {user_namespace_.get(), kFirstHostId, kFirstHostId};
}

CommandStreams Container::Prepare(const std::function<void(const Path&)>& attach_root,
                                  const ProcessSpec& process) {
  ThenComeBack([&] {
    Check(setns(staging_namespace_.get(), CLONE_NEWNS), "cannot enter the sandbox's staging area");
    StageFileTree(attach_root);
  });
  Tell(control_.get(), Say::kPrepare, EncodeProcess(process));
  staging_namespace_.Reset();

  std::optional<Message> reply = ReceiveMessage(control_.get());
  if (Is(reply, Say::kFailure)) Fail("{}", reply->bytes.substr(1));
  if (!Is(reply, Say::kReady)) {
    Fail("the sandbox ended with status {} while it was set up; see the kernel's log",
         init_.Wait());
  }
  std::vector<Fd>& ends = reply->descriptors;
  CommandStreams streams{.output = std::move(ends.at(0))};
  if (process.streams == StreamLayout::kSeparate) streams.errors = std::move(ends.at(1));
  if (process.has_input) streams.input = std::move(ends.back());
  return streams;
}

void Container::Start() { Tell(control_.get(), Say::kStart); }

void Container::Signal(int signal, bool whole_group) const {
  // A message this short is sent whole, so threads cannot interleave theirs.
  Tell(control_.get(), whole_group ? Say::kSignalGroup : Say::kSignal,
       std::string(1, static_cast<char>(signal)));
}

// When pid 1 dies, the kernel kills the rest of its namespace.
void Container::Kill() const { init_.Signal(SIGKILL); }

Outcome Container::Wait() {
  Outcome outcome{init_.Wait()};
  const std::optional<Message> last_words = ReceiveMessage(control_.get());
  if (Is(last_words, Say::kFailure)) outcome.explanation = last_words->bytes.substr(1);
  return outcome;
}

}  // namespace dsec
