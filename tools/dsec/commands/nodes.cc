#include <nlohmann/json.hpp>

#include "base/text.h"
#include "tools/dsec/client/sandboxes.h"
#include "tools/dsec/commands/subcommands.h"

namespace dsec {
namespace {

void PrintNodes(const Json& nodes) {
  std::vector<std::vector<std::string>> rows = {
      {"NAME", "STATE", "TIER", "SANDBOXES", "PROMISED", "BACKENDS", "URL"}};
  for (const Json& node : nodes) {
    const auto count = [&](const char* field) { return node.at(field).get<uint64_t>(); };
    rows.push_back({node.at("name"), node.at("state"), node.at("tier"),
                    fmt::format("{}/{}", count("sandboxes"), count("max_sandboxes")),
                    FormatSize(count("promised_memory_bytes")) + "/" +
                        FormatSize(count("max_promised_memory_bytes")),
                    Join(node.at("backends"), ","), node.at("url")});
  }
  PrintTable(rows);
}

void PrintUses(const Json& uses) {
  for (const auto& [environment, count] : uses.items())
    fmt::print("{} {}\n", Printable(environment), count.get<uint64_t>());
}

}  // namespace

void AddNodes(Command& program) {
  Command command = program.Subcommand("nodes", "List the nodes, and how full each is");
  bool& uses = command.State<bool>();
  command.Flag("--uses", uses, "List how often each environment was used, for dsec-sync");
  bool& json = command.State<bool>();
  command.Flag("--json", json, "Print JSON");
  const SettingFlags& flags = AddClientFlags(command);
  command.OnRun([&] {
    const std::string subject = uses ? "uses" : "nodes";
    const Json answer = Api(LoadSettings(flags)).Call("GET", "/v1/" + subject, nullptr);
    (json ? PrintJson : uses ? PrintUses : PrintNodes)(answer.at(subject));
    return ReportUnanswered(answer);
  });
}

}  // namespace dsec
