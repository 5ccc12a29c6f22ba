#include <nlohmann/json.hpp>

#include "base/text.h"
#include "tools/dsec/client/sandboxes.h"
#include "tools/dsec/commands/subcommands.h"

namespace dsec {
namespace {

struct ForkArguments {
  std::string id;
  std::optional<std::string> count;
  std::optional<std::string> key;
  std::vector<std::string> labels;
};

void Fork(const ForkArguments& arguments, const SettingFlags& flags) {
  const Json request = {{"count", ParseCount(arguments.count.value_or("1"), 1, 1024)},
                        {"key", arguments.key.value_or(NewKey())},
                        {"labels", ParseLabels(arguments.labels)}};
  const Json made = Api(LoadSettings(flags))
                        .Call("POST", SandboxRoute(arguments.id) + "/fork", request,
                              {.has_new_key = !arguments.key});
  for (const Json& sandbox : made.at("sandboxes")) {
    fmt::print("{}\n", Printable(sandbox.at("id").get<std::string>()));
  }
}

}  // namespace

void AddFork(Command& program) {
  Command command =
      program.Subcommand("fork", "Copy a sandbox's disk, and a VM's memory, into new ones");
  auto& arguments = command.State<ForkArguments>();
  command.Option("-n,--count", "N", arguments.count, "How many; by default one");
  command.Option("--key", "KEY", arguments.key, "Copy N gets the key KEY/N, and is made only once");
  command.Option("--label", "NAME=VALUE", arguments.labels,
                 "Add a label to the copies, or override one");
  const SettingFlags& flags = AddClientFlags(command);
  command.Argument("ID", arguments.id, "The sandbox");
  command.OnRun([&arguments, &flags] {
    Fork(arguments, flags);
    return 0;
  });
}

}  // namespace dsec
