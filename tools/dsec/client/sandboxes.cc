#include "tools/dsec/client/sandboxes.h"

#include <atomic>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/thread_pool.h"

namespace dsec {
namespace {

constexpr size_t kMovesAtOnce = 4;

int ActOnEach(Api& api, const std::string& action, const std::vector<std::string>& ids) {
  int status = 0;
  for (const std::string& id : ids) {
    try {
      ActOnSandbox(api, action, id);
    } catch (const http::StatusError& error) {
      if (error.status() == 401) throw;
      Warn(error.what());
      status = 1;
    }
  }
  return status;
}

int ActOnJob(Api& api, const std::string& action, const Json& labels) {
  const Json result = api.Call("POST", "/v1/jobs/" + action, {{"labels", labels}});
  for (const Json& id : result.at("done")) fmt::print("{}\n", Printable(id.get<std::string>()));
  for (const Json& failure : result.at("failed")) {
    Warn(fmt::format("cannot {} {}: {}", action, failure.value("id", ""),
                     failure.value("message", "")));
  }
  return ReportUnanswered(result) | (result.at("failed").empty() ? 0 : 1);
}

}  // namespace

Json ParseLabels(const std::vector<std::string>& words) {
  Json labels = Json::object();
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    if (equals == 0 || equals == std::string::npos) {
      Fail(ErrorKind::kUsage, "--label '{}' is not NAME=VALUE", word);
    }
    const std::string name = word.substr(0, equals);
    if (labels.contains(name)) Fail(ErrorKind::kUsage, "--label '{}' stands twice", name);
    labels[name] = word.substr(equals + 1);
  }
  return labels;
}

std::string CreateSandbox(Api& api, Json request) {
  const bool has_new_key = request.emplace("key", NewKey()).second;
  const Json sandbox = api.Call("POST", "/v1/sandboxes", request, {.has_new_key = has_new_key});
  std::string id = sandbox.at("id");
  if (sandbox.value("state", "") != "failed") return id;
  Fail("sandbox {} has failed: {}", id, sandbox.value("message", ""));
}

void ActOnSandbox(Api& api, const std::string& action, const std::string& id, Retry retry) {
  if (action != "remove") {
    api.Call("POST", SandboxRoute(id) + "/" + action, nullptr, retry);
    return;
  }
  bool in_doubt = false;
  retry.in_doubt = &in_doubt;
  try {
    api.Call("DELETE", SandboxRoute(id), nullptr, retry);
  } catch (const http::StatusError& error) {
    // After a lost answer, 404 means that the earlier attempt removed the sandbox.
    if (error.status() != 404 || !in_doubt) throw;
  }
}

int MoveSandboxes(Api& api, const std::vector<std::string>& ids,
                  const std::optional<std::string>& node) {
  Json request = Json::object();
  if (node) request["node"] = *node;
  std::atomic<int> status = 0;
  ParallelFor(ids.size(), kMovesAtOnce, [&](size_t i) {
    try {
      // Retry only briefly. Otherwise a full fleet would delay every move in turn.
      const Json moved = api.Call("POST", SandboxRoute(ids[i]) + "/move", request,
                                  {.repeatable = node.has_value(), .patience = Duration(2000)});
      fmt::print("{} {}\n", Printable(ids[i]), Printable(moved.value("node", "")));
    } catch (const Error& error) {
      Warn(error.what());
      status = 1;
    }
  });
  return status;
}

int ReportUnanswered(const Json& answer) {
  const Json nodes = answer.value("unanswered", Json::array());
  for (const Json& node : nodes) {
    Warn(fmt::format("node {} is {}, and is left out: {}", node.value("node", ""),
                     node.value("state", ""), node.value("message", "")));
  }
  return nodes.empty() ? 0 : 1;
}

void DefineAction(Command command, const std::string& action) {
  auto& labels = command.State<std::vector<std::string>>();
  command.Option("--label", "NAME=VALUE", labels,
                 "In place of ids: every sandbox with all of these");
  const SettingFlags& flags = AddClientFlags(command);
  auto& ids = command.State<std::vector<std::string>>();
  command.Argument("ID", ids, "The sandboxes");
  command.OnRun([&labels, &flags, &ids, action] {
    if (ids.empty() == labels.empty()) Fail(ErrorKind::kUsage, "give either ids or --label");
    const Json job = ParseLabels(labels);
    Api api(LoadSettings(flags));
    return ids.empty() ? ActOnJob(api, action, job) : ActOnEach(api, action, ids);
  });
}

}  // namespace dsec
