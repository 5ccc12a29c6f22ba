#include "launcher/network/slirp.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec::network {
namespace {

int SocketOption(const Fd& socket, int name) {
  int value = -1;
  socklen_t size = sizeof value;
  getsockopt(socket.get(), SOL_SOCKET, name, &value, &size);
  return value;
}

void CutUnlessAllowed(const Fd& socket, const AddressRules& reach) {
  if (SocketOption(socket, SO_PROTOCOL) != IPPROTO_TCP) return;
  sockaddr_in6 peer{};  // The port is in the same place for IPv4.
  socklen_t size = SocketOption(socket, SO_DOMAIN) == AF_INET ? sizeof(sockaddr_in) : sizeof peer;
  // Unlike getpeername(), SO_PEERNAME also works while the socket is still connecting.
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERNAME, &peer, &size) != 0) return;
  const std::optional<Address> address = Address::Of(reinterpret_cast<sockaddr*>(&peer));
  if (!address || reach.AllowsTcp(*address, ntohs(peer.sin6_port))) return;
  // Connecting to AF_UNSPEC resets the peer. slirp gets an error, and so resets the sandbox's end.
  const sockaddr nobody{.sa_family = AF_UNSPEC};
  Check(connect(socket.get(), &nobody, sizeof nobody), "cannot cut a connection to {}",
        address->Text());
}

}  // namespace

bool AwaitReadable(int fd, int milliseconds) {
  pollfd readable{fd, POLLIN};
  return TEMP_FAILURE_RETRY(poll(&readable, 1, milliseconds)) > 0;
}

std::optional<Slirp> Slirp::FindIn(const Path& cgroup) {
  const Path list = cgroup / "cgroup.procs";
  for (const Clock::time_point deadline = Clock::now() + Duration(kSlirpPatienceMilliseconds);
       Clock::now() < deadline; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const std::string members = ReadFile(list);
    if (members.empty()) return std::nullopt;
    // The cgroup has several processes while slirp starts, so wait until one is left. A server that
    // was killed may have left it in that state.
    const std::optional<unsigned> number = ParseNumber(Trim(members), INT32_MAX);
    if (!number) continue;
    const auto pid = static_cast<pid_t>(*number);
    Fd process;
    if (BestEffort([&] { process = OpenPidFd(pid); }) && ReadFile(list) == members) {
      return Slirp(pid, std::move(process));
    }
  }
  Fail(ErrorKind::kUnavailable, "cannot find slirp4netns among the processes of {}",
       cgroup.native());
}

void Slirp::CutConnections(const AddressRules& reach) const {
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

void Slirp::Stop() const {
  syscall(SYS_pidfd_send_signal, process_.get(), SIGKILL, nullptr, 0);
  AwaitReadable(process_.get(), kSlirpPatienceMilliseconds);
}

}  // namespace dsec::network
