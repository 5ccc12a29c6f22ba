#include <nlohmann/json.hpp>

#include "base/error.h"
#include "fs/node_client.h"
#include "tools/common/output.h"
#include "tools/dsecfsd/commands.h"

namespace dsec {
namespace {

void PrintAsJson(const protocol::Status::Reply& status) {
  Json report = {{"pid", status.pid},
                 {"holder_pid", status.holder_pid != 0 ? Json(status.holder_pid) : Json()}};
  for (const auto& [name, value] : status.counters) report[name] = value;
  report["cache_problem"] = status.cache_problem.empty() ? Json() : Json(status.cache_problem);
  report["layers"] = Json::array();
  for (const protocol::Status::Layer& layer : status.layers) {
    report["layers"].push_back({{"name", layer.name.Label()},
                                {"digest", layer.name.digest()->ToString()},
                                {"driver", layer.driver},
                                {"path", layer.path},
                                {"users", layer.users}});
  }
  report["environments"] = status.environments;
  PrintJson(report);
}

void PrintForPeople(protocol::Status::Reply status) {
  auto& count = status.counters;
  PrintTable({{"process", std::to_string(status.pid)},
              {"fetched", fmt::format("{} in {} requests", FormatSize(count["fetched_bytes"]),
                                      count["requests"])},
              {"cache", fmt::format("{} of {}  {}", FormatSize(count["cache_bytes"]),
                                    FormatSize(count["cache_capacity"]), status.cache_problem)},
              {"reads",
               fmt::format("{}; {} waited for a store, {:.2f} s in all; {} failed", count["reads"],
                           count["waits"], static_cast<double>(count["wait_microseconds"]) / 1e6,
                           count["read_errors"])}});
  if (status.layers.empty()) return;
  std::vector<std::vector<std::string>> rows = {{}, {"LAYER", "DRIVER", "USERS", "DIGEST"}};
  for (const protocol::Status::Layer& layer : status.layers) {
    rows.push_back({layer.name.Label(), layer.driver, std::to_string(layer.users),
                    layer.name.digest()->ToString()});
  }
  PrintTable(rows);
}

}  // namespace

void AddStatus(Command program) {
  Command command = program.Subcommand("status", "Show the daemon's layers and counters");
  auto& json = command.State<bool>();
  command.Flag("--json", json, "Print JSON");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] {
    const NodeRoot root(LoadSettings(flags).root);
    for (;;) {
      std::optional<NodeClient> client = NodeClient::Find(root);
      if (!client) Fail("none is running for {}; run `dsecfsd start`", root.path().native());
      try {
        const protocol::Status::Reply status = client->Call(protocol::Status{});
        json ? PrintAsJson(status) : PrintForPeople(status);
        return 0;
      } catch (const Error&) {
        if (!client->lost()) throw;  // Otherwise the next worker answers.
      }
    }
  });
}

}  // namespace dsec
