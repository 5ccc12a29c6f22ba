#include "launcher/container/init_steps.h"

#include <grp.h>
#include <linux/keyctl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include <sys/personality.h>
#include "base/error.h"
#include "base/files.h"
#include "launcher/agent/process_spec.h"
#include "launcher/container/protocol.h"

namespace dsec {
namespace {

constexpr std::string_view kOwnName = "dsec-init";

// Anyone can read a process's command line, and the one we inherited may hold a store's password.
void HideCommandLine() {
  const size_t size = ReadFile("/proc/self/cmdline").size();
  char* const line = program_invocation_name;
  // If the last byte is not NUL, the kernel shows only the text before the first NUL.
  std::memset(line, ' ', size);
  line[kOwnName.copy(line, size - 1)] = '\0';
  prctl(PR_SET_NAME, std::string(kOwnName).c_str());
}

// Drops everything inherited from the host: terminal, descriptors, keyring and signal handling.
void LeaveHost(int control) {
  Check(setsid(), "cannot leave the terminal");
  Check(close_range(0, control - 1, 0), "cannot close the host's descriptors");
  Check(close_range(control + 1, ~0U, 0), "cannot close the host's descriptors");
  // Fill descriptors 0 to 2, so that no other file gets the numbers of a command's streams.
  for (int fd = 0; fd < 3; ++fd) Check(dup(control), "cannot reserve a descriptor");
  if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, nullptr) < 0 && errno != ENOSYS) {
    FailErrno("cannot leave the host's keyring");
  }
  // Reset every signal to its default action, which makes the kernel drop it when it is sent to pid
  // 1. We use the raw system call, because the C library refuses to reset the two signals that it
  // reserves, and posix_spawn() leaves those ignored.
  const struct sigaction all_zeros{};
  for (int number = 1; number < NSIG; ++number) {
    syscall(SYS_rt_sigaction, number, &all_zeros, nullptr, NSIG / 8);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  umask(022);
  personality(PER_LINUX);
  HideCommandLine();
}

void MakeNamespaces() {
  if (unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) != 0) {
    if (errno == ENOSPC) Fail("no more namespaces are allowed; raise the user.max_* sysctls");
    FailErrno("cannot make the sandbox's namespaces");
  }
  RaiseLoopback();
}

// Until this call, we are the host's root user, though without its capabilities.
void BecomeContainersRoot() {
  if (setgroups(0, nullptr) != 0 || setresgid(0, 0, 0) != 0 || setresuid(0, 0, 0) != 0) {
    FailErrno("cannot become the sandbox's root");
  }
  // Set this last, because changing the user resets the flag.
  Check(prctl(PR_SET_DUMPABLE, 0), "cannot shield the sandbox's init");
}

}  // namespace

void LeaveHostAndBecomeRoot(int control) {
  LeaveHost(control);
  MakeNamespaces();
  ReceiveOrExit(control);  // kMapped
  BecomeContainersRoot();
}

void RaiseLoopback() {
  const Fd handle(Check(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "cannot make a socket"));
  ifreq loopback{.ifr_ifrn = {"lo"}};
  loopback.ifr_flags = IFF_UP;
  Check(ioctl(handle.get(), SIOCSIFFLAGS, &loopback), "cannot bring loopback up");
}

void HideHostsCgroups() {
  Check(unshare(CLONE_NEWCGROUP), "cannot make the sandbox's cgroup namespace");
}

Message ReceiveOrExit(int control) {
  std::optional<Message> message = ReceiveMessage(control);
  if (!message) _exit(kStatusOurFailure);
  return std::move(*message);
}

void SetUpOrReport(int control, const std::function<void()>& steps) {
  try {
    steps();
  } catch (const std::exception& error) {
    Tell(control, InitMessage::kFailure, error.what());
    // Stay alive until our parent closes the socket. It may still be mapping ids or mounting, and
    // would fail with an obscure error if we had gone.
    while (true) ReceiveOrExit(control);
  }
}

}  // namespace dsec
