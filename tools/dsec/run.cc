#include "launcher/run/run.h"

#include <nlohmann/json.hpp>

#include <unistd.h>
#include "base/cleanup.h"
#include "base/process.h"
#include "layerstore/core/names.h"
#include "tools/dsec/client/private_server.h"
#include "tools/dsec/client/remote_command.h"
#include "tools/dsec/client/sandboxes.h"
#include "tools/dsec/command_flags.h"
#include "tools/dsec/sandbox_flags.h"
#include "tools/dsec/subcommands.h"

namespace dsec {
namespace {

// If we are killed, the server removes the sandbox this long after its command has ended.
constexpr int kTtlSeconds = 300;
// That also covers a removal which fails, so it need not be waited for.
constexpr Duration kRemovalPatience{3000};
constexpr uint64_t kMostPids = 4194304;

struct RunArguments {
  SandboxFlags sandbox;
  CommandFlags command;
  std::optional<std::string> profile_from;
  std::optional<std::string> commit;
};

// What is sure to fail should do so before the command has done its work.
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

// A plain container has no limits and no low priority, and one flag must not bring the others
// along.
Json LikePlainContainer(Json sandbox) {
  if (sandbox.value("backend", "container") != "container") return sandbox;
  const auto memory = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
  Json limits = {{"memory_bytes", memory}, {"cpus", CoreCount()}, {"pids", kMostPids}};
  limits.update(sandbox.value("limits", Json::object()));
  sandbox["limits"] = std::move(limits);
  sandbox.emplace("cpu_class", "latency");
  return sandbox;
}

int RunThrough(Api api, const Json& sandbox, const RunRequest& request,
               const std::optional<std::string>& commit) {
  // One that fails to start is left to its time to live.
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

int Run(const RunArguments& arguments, const SettingFlags& flags, const std::string& environment) {
  const Settings settings = LoadSettings(flags);
  RunRequest request = arguments.command.Request(settings, environment);
  if (settings.url.empty() && !arguments.sandbox.NeedServer() && !arguments.commit) {
    request.mount.profile_from = arguments.profile_from;
    request.system = arguments.sandbox.System();
    return Report(RunSandbox(request));
  }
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

void AddRun(Command& program) {
  Command command = program.Subcommand("run", "Run a command in a new sandbox, then remove it");
  auto& arguments = command.State<RunArguments>();
  arguments.sandbox.AddTo(command);
  arguments.command.AddTo(command);
  command.Option("--commit", "NAME", arguments.commit,
                 "If the command succeeds, store its disk as snapshot/NAME:V or env/NAME:V");
  command.Option("--profile-from", "ENV", arguments.profile_from,
                 "Borrow this environment's profiles");
  const SettingFlags& flags =
      AddSettingFlags(command, {"driver", "idle_timeout", "url", "ca_file"});
  const std::string& environment = AddEnvironment(command);
  command.OnRun([&arguments, &flags, &environment] { return Run(arguments, flags, environment); });
}

}  // namespace dsec
