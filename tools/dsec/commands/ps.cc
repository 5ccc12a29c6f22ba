#include <nlohmann/json.hpp>

#include "base/text.h"
#include "launcher/http/url.h"
#include "tools/dsec/client/sandboxes.h"
#include "tools/dsec/commands/subcommands.h"

namespace dsec {
namespace {

struct PsArguments {
  std::vector<std::string> labels;
  std::optional<std::string> key;
  std::optional<std::string> node;
  bool quiet = false;
  bool json = false;
};

std::vector<std::string> LabelWords(const Json& labels) {
  std::vector<std::string> words;
  for (const auto& [name, value] : labels.items()) {
    words.push_back(name + "=" + value.get<std::string>());
  }
  return words;
}

std::string Route(const PsArguments& arguments) {
  std::vector<std::string> filters;
  for (const std::string& word : LabelWords(ParseLabels(arguments.labels))) {
    filters.push_back("label=" + http::PercentEncode(word));
  }
  if (arguments.key) filters.push_back("key=" + http::PercentEncode(*arguments.key));
  if (arguments.node) filters.push_back("node=" + http::PercentEncode(*arguments.node));
  return "/v1/sandboxes" + std::string(filters.empty() ? "" : "?") + Join(filters, "&");
}

void Print(const Json& sandboxes, bool quiet) {
  std::vector<std::vector<std::string>> rows;
  if (!quiet) rows.push_back({"ID", "STATE", "BACKEND", "CREATED", "ENVIRONMENT", "LABELS"});
  // In a fleet, show the node, because after a move it is no longer the one named in the id.
  const bool shows_node = !quiet && !sandboxes.empty() && sandboxes[0].contains("node");
  if (shows_node) rows[0].insert(rows[0].end() - 1, "NODE");
  for (const Json& sandbox : sandboxes) {
    std::vector<std::string>& row = rows.emplace_back();
    for (const char* field : {"id", "state", "backend", "created_at", "environment"}) {
      row.push_back(sandbox.value(field, ""));
    }
    if (shows_node) row.push_back(sandbox.value("node", ""));
    row.push_back(Join(LabelWords(sandbox.at("labels")), ","));
    if (quiet) row.resize(1);
  }
  PrintTable(rows);
}

}  // namespace

void AddPs(Command& program) {
  Command command = program.Subcommand("ps", "List a server's sandboxes, oldest first");
  auto& arguments = command.State<PsArguments>();
  command.Option("--label", "NAME=VALUE", arguments.labels, "Only those with all of these");
  command.Option("--key", "KEY", arguments.key, "Only the one with this key");
  command.Option("--node", "NAME", arguments.node, "Only those on this node");
  command.Flag("-q,--quiet", arguments.quiet, "Print ids alone");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddClientFlags(command);
  command.OnRun([&arguments, &flags] {
    const std::string route = Route(arguments);
    const Json answer = Api(LoadSettings(flags)).Call("GET", route, nullptr);
    if (arguments.json) {
      PrintJson(answer.at("sandboxes"));
    } else {
      Print(answer.at("sandboxes"), arguments.quiet);
    }
    return ReportUnanswered(answer);
  });
}

}  // namespace dsec
