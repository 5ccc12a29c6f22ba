// Measures how much a job slows down beside sandboxes that load every core.
#include <unistd.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "benchmarks/harness/server.h"
#include "benchmarks/suites/server/suites.h"

namespace dsec {
namespace {

constexpr size_t kRounds = 9;
constexpr size_t kLoopsInSandbox = 2;
// With more idle time than this, the load was not on every core.
constexpr double kMaxIdleShare = 0.05;

// Returns the machine's idle time, summed over its cores.
double IdleSeconds() {
  std::istringstream fields(ReadFile("/proc/stat"));
  std::string name;
  double ticks = 0;
  fields >> name >> ticks >> ticks >> ticks >> ticks;
  return ticks / static_cast<double>(sysconf(_SC_CLK_TCK));
}

// The CPU limit is the whole machine, so that no quota slows either the job or the load.
std::string CreateInClass(const Server& server, Json options, const std::string& cpu_class) {
  options["limits"]["cpus"] = CoreCount();
  options["cpu_class"] = cpu_class;
  return server.Create(options);
}

// Runs the job alternately with the load paused and with the load running, because a machine's
// speed drifts by more than the target.
Sample MeasureBesideLoad(Workload& workload, const std::string& cpu_class) {
  const Node node(workload.session(), workload.Store(ParseShape("near")), Profiles::kUsed);
  const Server server(workload.session(), node);
  Json options = SandboxOptions(workload.Environment());
  const std::string id = CreateInClass(server, options, cpu_class);
  const auto time_job = [&] {
    return TimeEach(1, Duration(100), [&] { server.Run(id, PyJob()); }).seconds;
  };
  time_job();

  const Json load = {{"labels", {{"role", "load"}}}};
  options.update(load);
  for (unsigned core = 0; core < CoreCount(); ++core) {
    const std::string commands =
        "/v1/sandboxes/" + CreateInClass(server, options, "best-effort") + "/commands";
    for (size_t loop = 0; loop < kLoopsInSandbox; ++loop) {
      server.Request("POST", commands, {{"command", "while :; do :; done"}, {"reply", "started"}});
    }
  }
  const auto tell_load = [&](const std::string& action) {
    const Json failed = server.Request("POST", "/v1/jobs/" + action, load).at("failed");
    if (!failed.empty()) Fail("cannot {} the load: {}", action, failed.dump());
  };

  std::vector<double> alone;
  std::vector<double> beside;
  std::vector<double> idle_shares;
  const auto other_cores = static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN) - CoreCount());
  for (size_t round = 0; round < kRounds; ++round) {
    tell_load("pause");
    alone.push_back(time_job());
    tell_load("resume");
    const double idle_before = IdleSeconds();
    const Clock::time_point start = Clock::now();
    beside.push_back(time_job());
    const double idle_cores = (IdleSeconds() - idle_before) / SecondsSince(start);
    idle_shares.push_back((idle_cores - other_cores) / CoreCount());
  }
  if (Median(idle_shares) > kMaxIdleShare) {
    Fail("the cores were {:.0f}% idle under the load", 100 * Median(idle_shares));
  }
  return {.seconds = Median(beside),
          .details = {{"alone_seconds", Median(alone)},
                      {"slowdown", Median(beside) / Median(alone) - 1}}};
}

}  // namespace

void AddLatencySuite(Plan& plan, Workload& workload) {
  for (const char* cpu_class : {"latency", "best-effort"}) {
    plan.trials.push_back(
        {"loaded", cpu_class, [&, cpu_class] { return MeasureBesideLoad(workload, cpu_class); }});
  }
  plan.figures.push_back(
      {"latency.slowdown",
       "How much py in the latency class slows beside best-effort load on every core",
       {"loaded/latency"},
       DetailAtMost("slowdown", 0.1, Unit::kShare)});
  plan.figures.push_back({"latency.without",
                          "The same if py is best-effort too",
                          {"loaded/best-effort"},
                          DetailAtMost("slowdown", INFINITY, Unit::kShare)});
}

}  // namespace dsec
