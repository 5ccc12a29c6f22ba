#include <nlohmann/json.hpp>

#include "launcher/http/url.h"
#include "tools/dsec/client/sandboxes.h"
#include "tools/dsec/commands/subcommands.h"

namespace dsec {
namespace {

struct DrainArguments {
  std::string node;
  bool moves = false;
  bool undoes = false;
};

int MoveWhatCanGo(Api& api, const std::string& node) {
  const Json listing = api.Call("GET", "/v1/sandboxes?node=" + http::PercentEncode(node), nullptr);
  std::vector<std::string> ids;
  for (const Json& sandbox : listing.at("sandboxes")) {
    if (sandbox.at("state") == "paused" || sandbox.at("backend") == "fncall")
      ids.push_back(sandbox.at("id"));
  }
  const int status = MoveSandboxes(api, ids, {}) | ReportUnanswered(listing);
  const size_t others = listing.at("sandboxes").size() - ids.size();
  if (others == 0) return status;
  Fail("{} still has sandboxes that are not paused, {} in all; see `dsec ps --node {}`", node,
       others, node);
}

int Drain(const DrainArguments& arguments, const SettingFlags& flags) {
  if (arguments.moves && arguments.undoes)
    Fail(ErrorKind::kUsage, "give --move or --undo, not both");
  if (arguments.node.empty()) Fail(ErrorKind::kUsage, "the name is empty; `dsec nodes` lists them");
  Api api(LoadSettings(flags));
  api.Call(arguments.undoes ? "DELETE" : "PUT",
           "/v1/nodes/" + http::PercentEncode(arguments.node) + "/drain", nullptr);
  return arguments.moves ? MoveWhatCanGo(api, arguments.node) : 0;
}

}  // namespace

void AddDrain(Command& program) {
  Command command = program.Subcommand("drain", "Have a node take no new sandboxes");
  auto& arguments = command.State<DrainArguments>();
  command.Flag("--move", arguments.moves, "Also take its paused sandboxes to other nodes");
  command.Flag("--undo", arguments.undoes, "Have it take them again");
  const SettingFlags& flags = AddClientFlags(command);
  command.Argument("NODE", arguments.node, "Its name");
  command.OnRun([&] { return Drain(arguments, flags); });
}

}  // namespace dsec
