#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "base/thread_pool.h"
#include "launcher/http/address.h"
#include "launcher/http/relay.h"
#include "launcher/http/socket.h"
#include "tools/dsec/client/api.h"
#include "tools/dsec/subcommands.h"

namespace dsec {
namespace {

// More than the usual limit on descriptors allows.
constexpr size_t kMaxConnections = 1024;
constexpr Duration kPauseAfterFailure{100};

struct PortArguments {
  std::string id;
  std::string port;
  std::optional<std::string> listen;
};

void Forward(Api& api, const std::string& route, Fd accepted) {
  try {
    http::Socket near(std::move(accepted));
    http::Relay(near, api.Send({.target = route, .upgrade = "tcp"})->Upgraded());
  } catch (const std::exception& error) {
    Warn(error.what());
  }
}

[[noreturn]] void Listen(const PortArguments& arguments, const SettingFlags& flags) {
  const std::string route =
      fmt::format("{}/ports/{}", SandboxRoute(arguments.id), ParseCount(arguments.port, 1, 65535));
  std::string listen = arguments.listen.value_or("0");
  if (listen.find(':') == std::string::npos) listen.insert(0, "127.0.0.1:");
  http::Address address = http::Address::Parse(listen);
  Api api(LoadSettings(flags));
  api.Send({.target = SandboxRoute(arguments.id)});  // A wrong id or token should fail now.
  const Fd listener = http::ListenOn(address);
  WriteAll(STDOUT_FILENO, address.ToString() + "\n", "standard output");

  ThreadPool connections(kMaxConnections);
  for (;;) {
    http::AwaitEvents(listener.get(), POLLIN, std::nullopt);
    const int accepted = accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC);
    if (accepted >= 0) {
      connections.Run([&api, &route, accepted] { Forward(api, route, Fd(accepted)); });
    } else if (errno != EAGAIN) {
      std::this_thread::sleep_for(kPauseAfterFailure);
    }
  }
}

}  // namespace

void AddPort(Command& program) {
  Command command = program.Subcommand(
      "port", "Print a local address, and forward it to a sandbox's port until interrupted");
  auto& arguments = command.State<PortArguments>();
  command.Option("--listen", "[HOST:]PORT", arguments.listen,
                 "The local address; by default a free port on 127.0.0.1");
  const SettingFlags& flags = AddClientFlags(command);
  command.Argument("ID", arguments.id, "The sandbox");
  command.Argument("PORT", arguments.port, "A TCP port on its loopback");
  command.OnRun([&arguments, &flags]() -> int { Listen(arguments, flags); });
}

}  // namespace dsec
