#include <poll.h>
#include <unistd.h>

#include <thread>

#include "launcher/run/terminal.h"
#include "tools/dsec/client/api.h"
#include "tools/dsec/commands/subcommands.h"

namespace dsec {
namespace {

constexpr char kLeave = 0x1d;  // Ctrl-]
constexpr int kLookForEndMilliseconds = 100;

// Sends our input to the console. Returns true if the user pressed Ctrl-]. At the end of the input
// it returns false, and the console's output continues.
bool PassKeys(http::Connection& console, bool typed, const std::stop_token& stop) {
  for (char block[4096]; !stop.stop_requested();) {
    pollfd input{STDIN_FILENO, POLLIN};
    if (poll(&input, 1, kLookForEndMilliseconds) <= 0) continue;
    const ssize_t count = read(STDIN_FILENO, block, sizeof block);
    if (count <= 0) break;
    const std::string_view keys(block, count);
    const size_t leave = typed ? keys.find(kLeave) : std::string_view::npos;
    console.Write(keys.substr(0, leave));
    if (leave != std::string_view::npos) return true;
  }
  return false;
}

int Attach(const std::string& id, const SettingFlags& flags) {
  Api api(LoadSettings(flags));
  const auto response = api.Send({.target = SandboxRoute(id) + "/console", .upgrade = "tcp"});
  http::Connection& console = response->Upgraded();
  const bool typed = isatty(STDIN_FILENO) != 0;
  if (typed) Warn("Ctrl-] leaves the console");
  const Cleanup restore = typed ? EnterRawMode() : Cleanup();
  const std::jthread keys([&](const std::stop_token& stop) {
    BestEffort([&] {
      if (PassKeys(console, typed, stop)) console.CloseWrite();
    });
  });
  char block[4096];
  while (const size_t count = console.Read(block)) {
    WriteAll(STDOUT_FILENO, {block, count}, "standard output");
  }
  return 0;
}

}  // namespace

void AddConsole(Command& program) {
  Command command = program.Subcommand("console", "Attach to a VM's serial console");
  auto& id = command.State<std::string>();
  const SettingFlags& flags = AddClientFlags(command);
  command.Argument("ID", id, "The sandbox");
  command.OnRun([&id, &flags] { return Attach(id, flags); });
}

}  // namespace dsec
