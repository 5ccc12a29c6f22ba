#include "launcher/network/pasta.h"

#include <linux/sched.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/notice.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "launcher/network/resets.h"

namespace dsec::network {
namespace {

constexpr const char* kInterface = "eth0";
constexpr int kPatienceMilliseconds = 60000;
// A sandbox that floods pasta keeps it awake, and then goes without its resets.
constexpr Duration kTimeToSendResets = std::chrono::seconds(2);

bool AwaitEnd(int process, int milliseconds) {
  pollfd ended{process, POLLIN};
  return TEMP_FAILURE_RETRY(poll(&ended, 1, milliseconds)) > 0;
}

std::vector<std::string> Arguments(const Path& program, const std::string& ipv6_interface) {
  std::vector<std::string> arguments = {
      program, "--quiet",
      // Newer versions close every descriptor but the standard three.
      "--userns=/proc/self/fd/0", "--netns=/proc/self/fd/1", "--no-netns-quit",
      // Only the owner may join that user namespace, and so loses all capabilities on the node.
      "--runas=0",
      // By default it forwards every port that is bound on either side.
      "--tcp-ports=none", "--udp-ports=none", "--tcp-ns=none", "--udp-ns=none", "--no-dhcp",
      "--no-dhcpv6", "--no-ra",
      // Nothing is copied from the node, which so needs no default route. 192.0.0.0/29 is set
      // aside for use within one host, and hides nothing that a rule could name.
      "--config-net", fmt::format("--ns-ifname={}", kInterface), "--mac-addr=02:00:00:00:00:01",
      "--address=192.0.0.2", "--netmask=29", fmt::format("--gateway={}", kGateway)};
  if (ipv6_interface.empty()) {
    arguments.insert(arguments.end(), {"--ipv4-only", "--interface=lo"});
  } else {
    arguments.insert(arguments.end(), {"--address=fd64:7365:6300::2", "--gateway=fd64:7365:6300::1",
                                       "--interface=" + ipv6_interface});
  }
  return arguments;
}

// A socket stays under the cgroup that it was made in, so the child must begin there.
Process SpawnIn(const Path& cgroup, std::vector<std::string> arguments,
                const std::array<int, 3>& streams) {
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(),
                         [](std::string& text) { return text.data(); });
  char* no_variables[] = {nullptr};
  sigset_t no_signals;
  sigemptyset(&no_signals);
  const Fd directory = Open(cgroup, O_PATH | O_DIRECTORY);
  clone_args how{.flags = CLONE_INTO_CGROUP | CLONE_CLEAR_SIGHAND,
                 .exit_signal = SIGCHLD,
                 .cgroup = static_cast<uint64_t>(directory.get())};
  const auto pid = static_cast<pid_t>(
      Check(syscall(SYS_clone3, &how, sizeof how), "cannot start pasta in {}", cgroup.native()));
  if (pid != 0) return Process(pid);

  // Other threads may hold locks, so only system calls from here on.
  std::array<int, 3> copies{};
  for (int fd = 0; fd < 3; ++fd) copies[fd] = fcntl(streams[fd], F_DUPFD, 3);
  for (int fd = 0; fd < 3; ++fd) dup2(copies[fd], fd);
  close_range(3, ~0U, 0);
  setsid();
  // pasta will not start with it ignored.
  std::signal(SIGPIPE, SIG_DFL);
  sigprocmask(SIG_SETMASK, &no_signals, nullptr);
  execve(pointers[0], pointers.data(), no_variables);
  _exit(127);
}

std::string Complaints(const Path& log) {
  const std::string text = ReadFile(log);
  std::vector<std::string> lines;
  for (const std::string_view line : Split(text, '\n')) {
    if (!line.empty() && !line.ends_with("to syslog")) lines.push_back(Printable(line));
  }
  return Join(lines, "; ");
}

int SocketOption(const Fd& socket, int name) {
  int value = -1;
  socklen_t size = sizeof value;
  getsockopt(socket.get(), SOL_SOCKET, name, &value, &size);
  return value;
}

void CutUnlessAllowed(const Fd& socket, const Reach& reach) {
  if (SocketOption(socket, SO_PROTOCOL) != IPPROTO_TCP) return;
  sockaddr_in6 peer{};  // The port is in the same place for IPv4.
  socklen_t size = SocketOption(socket, SO_DOMAIN) == AF_INET ? sizeof(sockaddr_in) : sizeof peer;
  // Unlike getpeername(), this answers while it is still connecting.
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERNAME, &peer, &size) != 0) return;
  const std::optional<Address> address = Address::Of(reinterpret_cast<sockaddr*>(&peer));
  if (!address || reach.AllowsTcp(*address, ntohs(peer.sin6_port))) return;
  // The peer gets a reset, and pasta an error, which it passes on as one.
  const sockaddr nobody{.sa_family = AF_UNSPEC};
  Check(connect(socket.get(), &nobody, sizeof nobody), "cannot cut a connection to {}",
        address->Text());
}

}  // namespace

Path Pasta::FindProgram() {
  const std::optional<Path> program = FindOnPath("pasta");
  if (!program) {
    Fail(
        "a sandbox's network needs pasta, which is not on the server's PATH; run: apt-get install "
        "passt");
  }
  return *program;
}

void Pasta::Start(const Path& program, const NetworkPlace& place,
                  const std::string& ipv6_interface) {
  const Fd users = Open(fmt::format("/proc/{}/ns/user", place.pid), O_RDONLY);
  const Fd network = Open(fmt::format("/proc/{}/ns/net", place.pid), O_RDONLY);
  // Or else the pid may have been another's.
  if (AwaitEnd(place.process, 0)) Fail("cannot give the sandbox a network: it has ended");
  MakeDirectories(place.directory, 0700);
  const Path log = place.directory / "pasta.log";
  const Fd errors = Open(log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0600);

  // It ends when all is ready, and leaves a child to do the work.
  Process starter = SpawnIn(place.cgroup, Arguments(program, ipv6_interface),
                            {users.get(), network.get(), errors.get()});
  if (!AwaitEnd(OpenPidFd(starter.pid()).get(), kPatienceMilliseconds)) {
    Fail(ErrorKind::kUnavailable, "{} did not start in time; try again", program.native());
  }
  if (const int status = starter.Wait(); status != 0) {
    Fail("cannot give the sandbox a network: {} ended with status {}: {}", program.native(), status,
         Complaints(log));
  }
  try {
    RepairResets(network.get(), kInterface);
  } catch (const Error& error) {
    Warn(fmt::format("a sandbox's refused connections may hang: {}", error.what()));
  }
}

std::optional<Pasta> Pasta::FindIn(const Path& cgroup) {
  const Path list = cgroup / "cgroup.procs";
  for (const Clock::time_point deadline = Clock::now() + Duration(kPatienceMilliseconds);
       Clock::now() < deadline; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const std::string members = ReadFile(list);
    if (members.empty()) return std::nullopt;
    // There are two while it starts, which a server that was killed may have left it doing.
    const std::optional<unsigned> number = ParseNumber(Trim(members), INT32_MAX);
    if (!number) continue;
    const auto pid = static_cast<pid_t>(*number);
    Fd process;
    if (BestEffort([&] { process = OpenPidFd(pid); }) && ReadFile(list) == members) {
      return Pasta(pid, std::move(process));
    }
  }
  Fail(ErrorKind::kUnavailable, "cannot find pasta among the processes of {}", cgroup.native());
}

void Pasta::CutConnections(const Reach& reach) const {
  const Path descriptors = fmt::format("/proc/{}/fd", pid_);
  for (const std::string& name : ListDirectory(descriptors)) {
    std::error_code closed_meanwhile;
    if (!is_socket(descriptors / name, closed_meanwhile)) continue;
    const Fd socket(static_cast<int>(syscall(SYS_pidfd_getfd, process_.get(), std::stoi(name), 0)));
    if (socket) {
      CutUnlessAllowed(socket, reach);
    } else if (errno != EBADF && errno != ESRCH) {
      FailErrno("cannot cut the sandbox's connections");
    }
  }
}

void Pasta::Stop() const {
  // A cut wakes it, and it sleeps again when it has told the sandbox.
  const Clock::time_point deadline = Clock::now() + kTimeToSendResets;
  BestEffort([&] {
    while (ReadFile(fmt::format("/proc/{}/stat", pid_)).find(") S ") == std::string::npos &&
           Clock::now() < deadline && !AwaitEnd(process_.get(), 1)) {
    }
  });
  syscall(SYS_pidfd_send_signal, process_.get(), SIGKILL, nullptr, 0);
  AwaitEnd(process_.get(), kPatienceMilliseconds);
}

}  // namespace dsec::network
