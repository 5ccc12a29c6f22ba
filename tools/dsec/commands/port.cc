#include <unistd.h>

#include "launcher/http/connection.h"
#include "tools/dsec/client/api.h"
#include "tools/dsec/commands/subcommands.h"

namespace dsec {
namespace {

struct PortArguments {
  std::string id;
  std::string port;
  std::optional<std::string> listen;
};

void Forward(Api& api, const std::string& route, http::Connection& local) {
  try {
    http::Relay(local, api.Send({.target = route, .upgrade = "tcp"})->Upgraded());
  } catch (const std::exception& error) {
    Warn(error.what());
  }
}

[[noreturn]] void Listen(const PortArguments& arguments, const SettingFlags& flags) {
  const std::string route =
      fmt::format("{}/ports/{}", SandboxRoute(arguments.id), ParseCount(arguments.port, 1, 65535));
  std::string listen = arguments.listen.value_or("0");
  if (listen.find(':') == std::string::npos) listen.insert(0, "127.0.0.1:");
  const http::Address address = http::Address::Parse(listen);
  Api api(LoadSettings(flags));
  api.Send({.target = SandboxRoute(arguments.id)});  // A wrong id or token should fail now.
  http::ServeTcp(
      address,
      [](const http::Address& bound) {
        WriteAll(STDOUT_FILENO, bound.ToString() + "\n", "standard output");
      },
      [&](http::Connection& local) { Forward(api, route, local); });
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
