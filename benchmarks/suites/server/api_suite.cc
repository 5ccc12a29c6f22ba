// Measures the time from a request to a command's result, on a warm node.
#include <nlohmann/json.hpp>

#include "benchmarks/baselines/runc.h"
#include "benchmarks/harness/server.h"
#include "benchmarks/suites/server/suites.h"

namespace dsec {
namespace {

struct Pace {
  const char* suffix;
  const char* meaning;
  Duration gap;
  size_t count;
};

// Back to back, requests far outnumber the sandboxes that a server keeps ready. Spaced apart, each
// request meets idle processors and cold caches, and joining a cgroup is slower.
constexpr Pace kPaces[] = {{"", "back to back", Duration(0), 200},
                           {"-apart", "100 ms apart", Duration(100), 30}};
constexpr size_t kWarmUps = 10;

using Timer = std::function<Sample(const std::function<void()>&)>;

Sample OnServer(Workload& workload, const Timer& time,
                const std::function<void(const Server&, const Json& options)>& request) {
  const Node node(workload.session(), workload.Store(ParseShape("near")), Profiles::kUsed);
  const Server server(workload.session(), node);
  const Json options = SandboxOptions(workload.Environment());
  return time([&] { request(server, options); });
}

void CreateAndRun(const Server& server, const Json& options) {
  server.Run(server.Create(options), TrueJob());
}

void Call(const Server& server, const Json& options) { server.Call(options, TrueJob()); }

Sample InRunc(Workload& workload, const Timer& time) {
  const Json resources = {{"memory", {{"limit", kSandboxMemory}}},
                          {"cpu", {{"quota", 100'000}, {"period", 100'000}}},
                          {"pids", {{"limit", kSandboxPids}}}};
  const Runc runc(workload.session(), workload.Tree(), TrueJob(), resources);
  return time([&] { runc.Run(); });
}

Sample InBubblewrap(Workload& workload, const Timer& time) {
  const Launch launch{{"bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", workload.Tree(),
                       "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "true"}};
  return time([&] { Measure(launch); });
}

}  // namespace

void AddApiSuite(Plan& plan, Workload& workload, size_t divisor) {
  for (const Pace& pace : kPaces) {
    const Timer time = [&pace, divisor](const std::function<void()>& start) {
      TimeEach(kWarmUps, Duration(0), start);
      return TimeEach(pace.count / divisor, pace.gap, start);
    };
    const std::string create = fmt::format("create{}", pace.suffix);
    plan.trials.push_back(
        {create, "dsec", [&, time] { return OnServer(workload, time, CreateAndRun); }});
    plan.trials.push_back({create, "runc", [&, time] { return InRunc(workload, time); }, {"runc"}});
    plan.figures.push_back({"api." + create,
                            fmt::format("Create and first command, {} / runc run", pace.meaning),
                            {create + "/dsec", create + "/runc"},
                            AtMost(0.25)});

    const std::string call = fmt::format("call{}", pace.suffix);
    plan.trials.push_back({call, "dsec", [&, time] { return OnServer(workload, time, Call); }});
    plan.trials.push_back(
        {call, "bwrap", [&, time] { return InBubblewrap(workload, time); }, {"bwrap"}});
    plan.figures.push_back({"api." + call,
                            fmt::format("An FnCall, {} / bubblewrap", pace.meaning),
                            {call + "/dsec", call + "/bwrap"},
                            AtMost(0.5)});
  }
}

}  // namespace dsec
