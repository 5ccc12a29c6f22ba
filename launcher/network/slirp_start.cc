#include <arpa/inet.h>
#include <linux/ipv6.h>
#include <linux/sched.h>
#include <net/if.h>
#include <net/route.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <thread>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "launcher/network/slirp.h"

namespace dsec::network {
namespace {

constexpr const char* kInterface = "eth0";
constexpr int kDescriptorCount = 4;
using Descriptors = std::array<int, kDescriptorCount>;

// Executes slirp4netns. It runs between clone() and exec(), so it may only make system calls: other
// threads may have held locks at the time of the clone.
[[noreturn]] void ExecSlirp(char* const* arguments, const Descriptors& descriptors,
                            const char* etc) {
  Descriptors copies{};
  for (int fd = 0; fd < kDescriptorCount; ++fd)
    copies[fd] = fcntl(descriptors[fd], F_DUPFD, kDescriptorCount);
  for (int fd = 0; fd < kDescriptorCount; ++fd) dup2(copies[fd], fd);
  close_range(kDescriptorCount, ~0U, 0);
  setsid();
  // Hide the node's /etc and /run, which hold secrets and sockets. slirp's own sandbox keeps both.
  if (mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
      mount(etc, "/etc", nullptr, MS_BIND, nullptr) == 0 &&
      mount("tmpfs", "/run", "tmpfs", MS_RDONLY, nullptr) == 0) {
    char* no_variables[] = {nullptr};
    execve(arguments[0], arguments, no_variables);
  }
  constexpr std::string_view kComplaint = "cannot run it in a mount namespace";
  _exit(write(STDERR_FILENO, kComplaint.data(), kComplaint.size()) < 0 ? 2 : 1);
}

// Starts slirp4netns directly in the network's cgroup, because a socket stays in the cgroup where
// it was created. It becomes our grandchild, so we need not reap it, and it has its own pid
// namespace.
void SpawnIn(const NetworkPlace& place, std::vector<std::string> arguments,
             const Descriptors& descriptors) {
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(),
                         [](std::string& text) { return text.data(); });
  const Fd cgroup = Open(place.cgroup, O_PATH | O_DIRECTORY);
  clone_args child{.flags = CLONE_INTO_CGROUP | CLONE_CLEAR_SIGHAND,
                   .exit_signal = SIGCHLD,
                   .cgroup = static_cast<uint64_t>(cgroup.get())};
  const auto pid = static_cast<pid_t>(Check(syscall(SYS_clone3, &child, sizeof child),
                                            "cannot start a process in {}", place.cgroup.native()));
  if (pid == 0) {
    clone_args grandchild{.flags = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC,
                          .exit_signal = SIGCHLD};
    const auto result = syscall(SYS_clone3, &grandchild, sizeof grandchild);
    if (result == 0) ExecSlirp(pointers.data(), descriptors, place.directory.c_str());
    _exit(result < 0 ? errno : 0);
  }
  if (const int error = Process(pid).Wait(); error != 0)
    throw SystemError(error, "cannot start " + arguments[0]);
}

// Sets the IPv6 address and route. Call it on a thread in the sandbox's network namespace.
// slirp4netns would leave this to router advertisements, which take seconds.
void ConfigureIpv6() {
  const Fd handle(Check(socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0), "cannot make a socket"));
  const auto interface = static_cast<int>(if_nametoindex(kInterface));
  BestEffort(
      [] { WriteFile(fmt::format("/proc/sys/net/ipv6/conf/{}/accept_dad", kInterface), "0"); });
  in6_ifreq address{.ifr6_prefixlen = 64, .ifr6_ifindex = interface};
  inet_pton(AF_INET6, "fd00::100", &address.ifr6_addr);
  Check(ioctl(handle.get(), SIOCSIFADDR, &address), "cannot give the sandbox an IPv6 address");
  in6_rtmsg route{
      .rtmsg_metric = 1, .rtmsg_flags = RTF_UP | RTF_GATEWAY, .rtmsg_ifindex = interface};
  inet_pton(AF_INET6, "fd00::2", &route.rtmsg_gateway);
  Check(ioctl(handle.get(), SIOCADDRT, &route), "cannot give the sandbox an IPv6 route");

  // A new address is unusable for a moment, so wait until we can bind to it.
  const sockaddr_in6 own{.sin6_family = AF_INET6, .sin6_addr = address.ifr6_addr};
  const Clock::time_point deadline = Clock::now() + Duration(kSlirpPatienceMilliseconds);
  while (bind(handle.get(), reinterpret_cast<const sockaddr*>(&own), sizeof own) != 0) {
    if (Clock::now() > deadline) FailErrno("cannot use the sandbox's IPv6 address");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

Path Slirp::FindProgram() {
  const std::optional<Path> program = FindOnPath("slirp4netns");
  if (!program) {
    Fail(
        "a sandbox's network needs slirp4netns, which is not on the server's PATH; run: apt-get "
        "install slirp4netns");
  }
  return *program;
}

void Slirp::Start(const Path& program, const NetworkPlace& place, bool with_ipv6) {
  const Fd network = Open(fmt::format("/proc/{}/ns/net", place.pid), O_RDONLY);
  // Check this after the open. If the process has ended, its pid may have been reused.
  if (AwaitReadable(place.process, 0)) Fail("cannot give the sandbox a network: it has ended");
  if (equivalent(PathOfFd(network.get()), "/proc/thread-self/ns/net")) {
    Fail("cannot give the sandbox a network: it has the node's");
  }
  MakeDirectories(place.directory, 0700);
  WriteFile(place.directory / "resolv.conf", ReadFileIfExists("/etc/resolv.conf").value_or(""));

  std::vector<std::string> arguments = {program,
                                        "--configure",
                                        "--mtu=65520",
                                        fmt::format("--cidr={}", kSandboxSubnet),
                                        "--enable-sandbox",
                                        "--enable-seccomp",
                                        "--ready-fd=3",
                                        "--netns-type=path"};
  if (with_ipv6) arguments.emplace_back("--enable-ipv6");
  arguments.insert(arguments.end(), {"/proc/self/fd/0", kInterface});
  // We read its errors only during start-up. Saving later ones would let a sandbox fill the disk.
  Pipe errors = MakePipe();
  Pipe ready = MakePipe();
  const Fd null = Open("/dev/null", O_WRONLY);
  Cleanup stop([&] { FindIn(place.cgroup).value().Stop(); });
  SpawnIn(place, arguments,
          {network.get(), null.get(), errors.write_end.get(), ready.write_end.get()});
  errors.write_end.Reset();
  ready.write_end.Reset();

  if (!AwaitReadable(ready.read_end.get(), kSlirpPatienceMilliseconds)) {
    Fail(ErrorKind::kUnavailable, "{} did not start in time; try again", program.native());
  }
  if (char byte[1]; ReadUpTo(ready.read_end.get(), byte, "a pipe") == 0) {
    Fail("cannot give the sandbox a network: {} ended: {}", program.native(),
         Printable(Trim(ReadToEnd(errors.read_end.get(), "a pipe"))));
  }
  if (with_ipv6) {
    std::async(std::launch::async, [&] {
      Check(setns(network.get(), CLONE_NEWNET), "cannot enter the sandbox's network");
      ConfigureIpv6();
    }).get();
  }
  stop.Cancel();
}

}  // namespace dsec::network
