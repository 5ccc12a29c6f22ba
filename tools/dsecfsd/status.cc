#include <nlohmann/json.hpp>

#include "base/error.h"
#include "fs/client/node_client.h"
#include "fs/daemon/metrics.h"
#include "tools/common/output.h"
#include "tools/dsecfsd/commands.h"

namespace dsec {
namespace {

// The share of reads that did not wait for a store.
std::optional<double> HitRate(const protocol::Status::Reply& status) {
  const uint64_t reads = status.counters.at("reads");
  if (reads == 0) return std::nullopt;
  return 1 - static_cast<double>(std::min(status.counters.at("waits"), reads)) /
                 static_cast<double>(reads);
}

Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

using Counters = std::map<std::string, uint64_t>;

std::map<Digest, Counters> CountersByDigest(const protocol::Status::Reply& status) {
  std::map<Digest, Counters> each;
  for (auto& [name, counters] : status.CountersOfEach("layer"))
    each[*LayerRef::Parse(name).digest()] = std::move(counters);
  return each;
}

std::vector<std::string> WithTraffic(std::vector<std::string> row, Counters count) {
  row.insert(row.end(),
             {FormatSize(count["fetched_bytes"]), std::to_string(count["requests"]),
              std::to_string(count["failed_requests"]), std::to_string(count["waits"]),
              fmt::format("{:.2f} s", static_cast<double>(count["wait_microseconds"]) / 1e6),
              std::to_string(count["read_errors"])});
  return row;
}

void PrintAsJson(const protocol::Status::Reply& status) {
  Json report = {{"pid", status.pid},
                 {"holder_pid", status.holder_pid != 0 ? Json(status.holder_pid) : Json()}};
  for (const auto& [name, value] : status.counters) {
    if (name.find('/') == std::string::npos) report[name] = value;
  }
  report["hit_rate"] = HitRate(status) ? Json(*HitRate(status)) : Json();
  report["cache_problem"] = OrNull(status.cache_problem);
  report["metrics_problem"] = OrNull(status.metrics_problem);
  report["start_problem"] = OrNull(status.start_problem);
  report["layers"] = report["stores"] = Json::array();
  std::map<Digest, Counters> of_layers = CountersByDigest(status);
  for (const protocol::Status::Layer& layer : status.layers) {
    report["layers"].push_back({{"name", layer.name.Label()},
                                {"digest", layer.name.digest()->ToString()},
                                {"driver", layer.driver},
                                {"path", OrNull(layer.path)},
                                {"users", layer.users}});
    for (const auto& [name, value] : of_layers[*layer.name.digest()])
      report["layers"].back()[name] = value;
  }
  for (const auto& [name, counters] : status.CountersOfEach("store"))
    report["stores"].emplace_back(Json{{"name", name}}).update(Json(counters));
  report["mounts"] = Json::array();
  for (const auto& [environment, description] : status.users)
    report["mounts"].push_back({{"environment", environment}, {"user", description}});
  PrintJson(report);
}

void PrintForPeople(protocol::Status::Reply status) {
  auto& count = status.counters;
  std::vector<std::vector<std::string>> rows = {
      {"process",
       fmt::format("{}, since {}", status.pid, FormatTime(static_cast<int64_t>(count["started"])))},
      {"fetched", fmt::format("{} in {}; {} failed", FormatSize(count["fetched_bytes"]),
                              Counted(count["requests"], "request"), count["failed_requests"])},
      {"cache", fmt::format("{} of {}  {}", FormatSize(count["cache_bytes"]),
                            FormatSize(count["cache_capacity"]), status.cache_problem)},
      {"reads", fmt::format("{}; {} failed", count["reads"], count["read_errors"])},
      {"hit rate", HitRate(status) ? fmt::format("{:.1f}%", 100 * *HitRate(status)) : "-"},
      {"waits",
       fmt::format("{}, {:.2f} s in all; {} waiting now", count["waits"],
                   static_cast<double>(count["wait_microseconds"]) / 1e6, count["waiting"])}};
  if (!status.start_problem.empty())
    rows.push_back({"program", "an earlier one, since " + status.start_problem});
  if (!status.metrics_problem.empty()) rows.push_back({"metrics", status.metrics_problem});
  PrintTable(rows);
  const std::vector<std::string> columns = {"FETCHED", "REQUESTS", "FAILED",
                                            "WAITS",   "WAITED",   "ERRORS"};
  rows = {{}, {"STORE"}};
  rows.back().insert(rows.back().end(), columns.begin(), columns.end());
  for (const auto& [name, counters] : status.CountersOfEach("store"))
    rows.push_back(WithTraffic({name}, counters));
  if (rows.size() > 2) PrintTable(rows);
  rows = {{}, {"LAYER", "DRIVER", "USERS", "DIGEST"}};
  rows.back().insert(rows.back().end(), columns.begin(), columns.end());
  std::map<Digest, Counters> of_layers = CountersByDigest(status);
  for (const protocol::Status::Layer& layer : status.layers) {
    rows.push_back(WithTraffic({layer.name.Label(), layer.driver, std::to_string(layer.users),
                                layer.name.digest()->ToString()},
                               of_layers[*layer.name.digest()]));
  }
  if (!status.layers.empty()) PrintTable(rows);
  rows = {{}, {"ENVIRONMENT", "USED BY"}};
  for (const auto& [environment, description] : status.users)
    rows.push_back({environment, description});
  if (!status.users.empty()) PrintTable(rows);
}

protocol::Status::Reply AskStatus(const SettingFlags& flags) {
  const NodeRoot root(LoadSettings(flags).root);
  for (;;) {
    std::optional<NodeClient> client = NodeClient::Find(root);
    if (!client) Fail("no daemon is running for {}; run `dsecfsd start`", root.path().native());
    try {
      return client->Call(protocol::Status{});
    } catch (const Error&) {
      if (!client->lost()) throw;  // If the worker was replaced, ask the next one.
    }
  }
}

}  // namespace

void AddStatus(Command program) {
  Command status = program.Subcommand("status", "Show the daemon's layers, hit rate and waits");
  auto& json = status.State<bool>();
  status.Flag("--json", json, "Print JSON");
  const SettingFlags& status_flags = AddSettingFlags(status);
  status.OnRun([&] {
    json ? PrintAsJson(AskStatus(status_flags)) : PrintForPeople(AskStatus(status_flags));
    return 0;
  });

  Command metrics =
      program.Subcommand("metrics", "Print the daemon's counters in Prometheus's text format");
  const SettingFlags& metrics_flags = AddSettingFlags(metrics);
  metrics.OnRun([&] {
    fmt::print("{}", FormatMetrics(AskStatus(metrics_flags)));
    return 0;
  });
}

}  // namespace dsec
