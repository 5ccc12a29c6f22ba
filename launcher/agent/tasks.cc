#include "launcher/agent/tasks.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <climits>

#include <grp.h>
#include <sys/prctl.h>
#include "base/units.h"
#include "launcher/agent/execute.h"
#include "launcher/agent/transfers.h"

namespace dsec::agent {
namespace {

Account FindAccount(const std::string& user) {
  try {
    return LookUpAccount(user);
  } catch (const Error& error) {
    Fail("{}", error.what());  // Drop the error's kind: kNotFound would mean "no such file".
  }
}

// From now on, this process opens and creates files as `account`. That user's processes still can
// neither signal nor trace it.
void UseFilesAs(const Account& account) {
  Check(setgroups(account.groups.size(), account.groups.data()), "cannot become user {}",
        account.uid);
  setfsgid(account.gid);
  setfsuid(account.uid);
  // setfsuid() reports no errors, so read the id back.
  if (static_cast<uid_t>(setfsuid(-1)) != account.uid) Fail("cannot become user {}", account.uid);
  prctl(PR_SET_DUMPABLE, 0);
}

// The request named the user and the directory, so a failure here is a usage error.
template <typename Step>
auto FailAsUsageError(const Step& step) {
  try {
    return step();
  } catch (const Error& error) {
    throw Error(ErrorKind::kUsage, error.what());
  }
}

void RunCommand(const Start& start, const Ulimits& ulimits) {
  ProcessSpec process = start.process;
  const Account account = FailAsUsageError([&] { return LookUpAccount(process.user); });
  FailAsUsageError([&] { EnterDirectory(process.directory); });
  if (process.streams == StreamLayout::kTerminal) {
    Check(ioctl(STDIN_FILENO, TIOCSCTTY, 0), "cannot take the terminal");
    Check(fchown(STDIN_FILENO, account.uid, -1), "cannot hand the terminal over");
  }
  char hostname[HOST_NAME_MAX + 1] = {};
  gethostname(hostname, HOST_NAME_MAX);
  process.variables.try_emplace("HOSTNAME", hostname);
  process.variables.try_emplace("HOME", account.home);
  if (!start.files.empty()) UseFilesAs(account);
  for (const File& file : start.files) PlaceFile(file);
  ApplyUlimits(ulimits);
  FailAsUsageError([&] { BecomeUser(account); });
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
  // Use one process for each direction, so that neither direction blocks the other.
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

void RunTask(const Start& start, const Ulimits& ulimits) {
  const Path target = Path(start.process.directory) / start.target;
  // Skip the lookup for the default user, root, so that transfers work even if /etc/passwd is
  // broken.
  if (start.task != kCommand && start.task != kConnect && !start.process.user.empty())
    UseFilesAs(FindAccount(start.process.user));
  switch (start.task) {
    case kCommand:
      return RunCommand(start, ulimits);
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
      Fail("the agent has no task {}", start.task);
  }
}

}  // namespace dsec::agent
