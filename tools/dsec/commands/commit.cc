#include <nlohmann/json.hpp>

#include "base/text.h"
#include "tools/dsec/client/api.h"
#include "tools/dsec/commands/subcommands.h"

namespace dsec {
namespace {

struct CommitArguments {
  std::string id;
  std::string name;
  std::vector<std::string> only;
  std::vector<std::string> exclude;
  bool force = false;
  bool json = false;
};

void Commit(Api api, const CommitArguments& arguments) {
  Json request = {{"name", arguments.name}, {"force", arguments.force}};
  if (!arguments.only.empty()) request["only"] = arguments.only;
  if (!arguments.exclude.empty()) request["exclude"] = arguments.exclude;
  const Json made = api.Call("POST", SandboxRoute(arguments.id) + "/commit", request);
  if (arguments.json) {
    PrintJson(made);
  } else {
    fmt::print(stderr, "{}: {} entries, {}\n", Printable(arguments.name), made.at("entries").dump(),
               FormatSize(made.at("bytes")));
    fmt::print("{}\n", Printable(made.at("digest").get<std::string>()));
  }
}

}  // namespace

void AddCommit(Command& program) {
  Command command =
      program.Subcommand("commit", "Store what a sandbox wrote, and print its digest");
  auto& arguments = command.State<CommitArguments>();
  command.Option("--only", "PATH", arguments.only, "Take only what is under this path");
  command.Option("--exclude", "PATH", arguments.exclude, "Leave out what is under this path");
  command.Flag("--force", arguments.force, "Replace a version that has other content");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddClientFlags(command);
  command.Argument("ID", arguments.id, "The sandbox");
  command.Argument("NAME", arguments.name,
                   "snapshot/NAME:V for its changes, env/NAME:V for the whole environment, or "
                   "toolkit/NAME:V or workspace/NAME:V for a layer that goes on any environment");
  command.OnRun([&arguments, &flags] {
    Commit(Api(LoadSettings(flags)), arguments);
    return 0;
  });
}

}  // namespace dsec
