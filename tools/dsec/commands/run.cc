// The part of `dsec run` that needs a server: the one that the settings name, or a private one.
#include <nlohmann/json.hpp>

#include <unistd.h>
#include "base/cleanup.h"
#include "base/process.h"
#include "layerstore/core/names.h"
#include "tools/dsec/client/private_server.h"
#include "tools/dsec/client/remote_command.h"
#include "tools/dsec/client/sandboxes.h"
#include "tools/dsec/commands/subcommands.h"
#include "tools/dsec/run/command_flags.h"
#include "tools/dsec/run/run_command.h"
#include "tools/dsec/run/sandbox_flags.h"

namespace dsec {
namespace {

// If we are killed, the server removes the sandbox this long after its command has ended.
constexpr int kTtlSeconds = 300;
// The time to live also covers a removal that fails, so we retry the removal only briefly.
constexpr Duration kRemovalPatience{3000};
constexpr uint64_t kMostPids = 4194304;

// Rejects an invalid --commit now, rather than after the command has done its work.
void CheckCommit(const RunArguments& arguments) {
  if (!arguments.commit) return;
  const std::optional<Kind> kind = LayerRef::ParseTag(*arguments.commit).kind();
  if (kind != Kind::kSnapshot && kind != Kind::kEnvironment) {
    Fail(ErrorKind::kUsage, "--commit '{}' is neither snapshot/NAME:VERSION nor env/NAME:VERSION",
         *arguments.commit);
  }
  if (arguments.sandbox.backend == "fncall") {
    Fail(ErrorKind::kUsage, "an fncall sandbox keeps nothing for --commit; choose another backend");
  }
}

Json DescribeSandbox(const RunArguments& arguments, const std::string& environment) {
  Json sandbox = arguments.sandbox.ToJson(environment);
  sandbox["ttl_seconds"] = kTtlSeconds;
  if (arguments.profile_from) sandbox["profile_from"] = *arguments.profile_from;
  return sandbox;
}

// Lifts the server's default limits and low priority. A plain container has neither, and a flag
// that sets one limit must not switch the others on.
Json LikePlainContainer(Json sandbox) {
  if (sandbox.value("backend", "container") != "container") return sandbox;
  const auto memory = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
  Json limits = {{"memory_bytes", memory}, {"cpus", CoreCount()}, {"pids", kMostPids}};
  limits.update(sandbox.value("limits", Json::object()));
  sandbox["limits"] = std::move(limits);
  sandbox.emplace("cpu_class", "latency");
  return sandbox;
}

int RunThrough(Api api, const Json& sandbox, const ForegroundOptions& request,
               const std::optional<std::string>& commit) {
  // If the sandbox fails to start, its time to live removes it.
  const std::string id = CreateSandbox(api, sandbox);
  const Cleanup remove([&] { ActOnSandbox(api, "remove", id, {.patience = kRemovalPatience}); });
  const int status = Report(RunOnServer(api, id, request));
  if (commit && status != 0) Warn(fmt::format("the command failed, so {} is not made", *commit));
  if (commit && status == 0) {
    const Json made = api.Call("POST", SandboxRoute(id) + "/commit", {{"name", *commit}});
    Warn(fmt::format("committed {} as {}", *commit, made.value("digest", "")));
  }
  return status;
}

int RunWithAServer(const RunArguments& arguments, const SettingFlags& flags,
                   const std::string& environment) {
  const Settings settings = LoadSettings(flags);
  const ForegroundOptions request = arguments.command.Options();
  CheckCommit(arguments);
  const Json sandbox = DescribeSandbox(arguments, environment);
  if (settings.url.empty()) {
    const PrivateServer server(settings);
    return RunThrough(Api(server.endpoint()), LikePlainContainer(sandbox), request,
                      arguments.commit);
  }
  for (const char* key : {"store", "driver", "idle_timeout"}) {
    if (flags.at(key).empty()) continue;
    Fail(ErrorKind::kUsage,
         "the server at {} has its own {}; leave the flag out, or unset DSEC_URL", settings.url,
         key);
  }
  return RunThrough(Api(settings), sandbox, request, arguments.commit);
}

}  // namespace

void AddRun(Command& program) { AddRun(program, RunWithAServer); }

}  // namespace dsec
