#include "launcher/agent/tasks.h"

#include <linux/capability.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "base/units.h"
#include "launcher/agent/execute.h"
#include "launcher/agent/transfers.h"

namespace dsec::agent {
namespace {

// What is made from now on is the user's, and no mode stands in the way.
void WriteAs(const Account& account) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct capabilities[2] = {};
  Check(syscall(SYS_capget, &header, capabilities), "cannot read the capabilities");
  setfsgid(account.gid);
  setfsuid(account.uid);
  Check(syscall(SYS_capset, &header, capabilities), "cannot keep the capabilities");
}

void RunCommand(const Start& start) {
  ProcessSpec process = start.process;
  Account account;
  try {
    account = LookUpAccount(process.user);
  } catch (const Error& error) {
    Fail("{}", error.what());  // It is not the command that is missing.
  }
  EnterDirectory(process.directory);
  if (!start.files.empty()) WriteAs(account);
  for (const File& file : start.files) PlaceFile(file);
  if (process.streams == StreamLayout::kTerminal) {
    Check(ioctl(STDIN_FILENO, TIOCSCTTY, 0), "cannot take the terminal");
    Check(fchown(STDIN_FILENO, account.uid, -1), "cannot hand the terminal over");
  }
  char hostname[HOST_NAME_MAX + 1] = {};
  gethostname(hostname, HOST_NAME_MAX);
  process.variables.try_emplace("HOSTNAME", hostname);
  process.variables.try_emplace("HOME", account.home);
  BecomeUser(account);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  Execute(std::move(process));
}

template <typename Address>
Fd TryConnect(int family, const Address& address) {
  Fd port(socket(family, SOCK_STREAM, 0));
  if (connect(port.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return {};
  const int on = 1;
  setsockopt(port.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return port;
}

void Relay(const std::string& number) {
  const uint16_t wanted = htons(static_cast<uint16_t>(ParseCount(number, 1, 65535)));
  Fd port = TryConnect(AF_INET, sockaddr_in{AF_INET, wanted, {htonl(INADDR_LOOPBACK)}});
  if (!port) port = TryConnect(AF_INET6, sockaddr_in6{AF_INET6, wanted, 0, in6addr_loopback});
  if (!port) Fail("nothing in the sandbox listens on port {}", number);
  WriteAll(STDOUT_FILENO, "+", "the output");
  // A process for each direction, so that neither waits for the other.
  if (Check(fork(), "cannot relay port {}", number) == 0) {
    close(STDOUT_FILENO);
    BestEffort([&] { CopyStream(STDIN_FILENO, port.get(), "the port"); });
    shutdown(port.get(), SHUT_WR);
    _exit(0);
  }
  close(STDIN_FILENO);
  CopyStream(port.get(), STDOUT_FILENO, "the port");
}

}  // namespace

void RunTask(const Start& start) {
  const Path target = Path(start.process.directory) / start.target;
  if (start.task == kWriteFile || start.task == kWriteDirectory) {
    WriteAs(LookUpAccount(start.process.user));
  }
  switch (start.task) {
    case kCommand:
      return RunCommand(start);
    case kPlaceFiles:
      for (const File& file : start.files) PlaceFile(file);
      return;
    case kReadFile:
      return SendFile(target);
    case kWriteFile:
      return ReceiveFile(target, start.mode);
    case kReadDirectory:
      return SendDirectory(target);
    case kWriteDirectory:
      return ReceiveDirectory(target);
    case kConnect:
      return Relay(start.target);
    default:
      Fail("this sandbox is too old for that; create another");
  }
}

}  // namespace dsec::agent
