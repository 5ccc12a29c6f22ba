#include <nlohmann/json.hpp>

#include "base/text.h"
#include "tools/dsec/client/sandboxes.h"
#include "tools/dsec/commands/subcommands.h"
#include "tools/dsec/run/command_flags.h"
#include "tools/dsec/run/sandbox_flags.h"

namespace dsec {
namespace {

struct CreateArguments {
  SandboxFlags sandbox;
  std::optional<std::string> key;
  std::vector<std::string> labels;
  std::optional<std::string> ttl;
  bool record_profile = false;
  std::optional<std::string> profile_from;
  std::optional<std::string> disk_image;
};

Json RequestFor(const CreateArguments& arguments, const std::string& environment) {
  Json request = arguments.sandbox.ToJson(environment);
  request["labels"] = ParseLabels(arguments.labels);
  if (arguments.key) request["key"] = *arguments.key;
  if (arguments.ttl) {
    request["ttl_seconds"] =
        std::chrono::duration<double>(ParseTimeLimit("--ttl", *arguments.ttl)).count();
  }
  if (arguments.record_profile) request["record_profile"] = true;
  if (arguments.profile_from) request["profile_from"] = *arguments.profile_from;
  if (arguments.disk_image) request["disk_image"] = *arguments.disk_image;
  return request;
}

}  // namespace

void AddCreate(Command& program) {
  Command command = program.Subcommand("create", "Start a sandbox on a server, and print its id");
  auto& arguments = command.State<CreateArguments>();
  arguments.sandbox.AddTo(command);
  command.Option("--key", "KEY", arguments.key, "If a sandbox has this key, print its id instead");
  command.Option("--label", "NAME=VALUE", arguments.labels,
                 "Add a label, to select it later with others");
  command.Option("--ttl", "DURATION", arguments.ttl, "Remove it once it has been idle this long");
  command.Flag("--record-profile", arguments.record_profile,
               "When it is removed, publish what it read as a profile");
  command.Option("--profile-from", "ENV", arguments.profile_from,
                 "Prefetch with this environment's profiles");
  command.Option("--disk-image", "PATH", arguments.disk_image,
                 "With --backend vm: boot this raw or qcow2 file of the environment");
  const SettingFlags& flags = AddClientFlags(command);
  const std::string& environment = AddEnvironment(command);
  command.OnRun([&arguments, &flags, &environment] {
    const Json request = RequestFor(arguments, environment);
    Api api(LoadSettings(flags));
    fmt::print("{}\n", Printable(CreateSandbox(api, request)));
    return 0;
  });
}

}  // namespace dsec
