// Creates and removes many sandboxes, and counts the resources that leak.
#include <cmath>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/thread_pool.h"
#include "benchmarks/harness/resource_counts.h"
#include "benchmarks/harness/server.h"
#include "benchmarks/suites/server/suites.h"

namespace dsec {
namespace {

constexpr size_t kCycles = 10'000;
constexpr size_t kClients = 4;
constexpr size_t kPoolSize = 4;
constexpr Duration kQuiet(1000);
constexpr int kMaxChecks = 60;

// Waits until the counts are stable, because a server cleans up and refills its pools after it has
// answered.
Counts CountWhenQuiet(const ResourceCounts& usage, const Node& node) {
  Counts last;
  for (int look = 0; look < kMaxChecks; ++look, std::this_thread::sleep_for(kQuiet)) {
    StopIfInterrupted();
    if (Counts now = usage.Resources(node); std::exchange(last, now) == now) return now;
  }
  Fail("the node's resource counts do not settle");
}

// A server pools some resources for later sandboxes. Removing many sandboxes at once fills its
// pools completely, so that two counts can be compared exactly. It also shows that each count
// works.
Counts CountWithFullPools(Server& server, const Json& options, const ResourceCounts& usage,
                          const Node& node) {
  for (size_t i = 0; i < 4 * kPoolSize; ++i) server.Create(options);
  server.Disconnect();
  const Counts busy = CountWhenQuiet(usage, node);
  server.RemoveAll();
  server.Disconnect();
  Counts idle = CountWhenQuiet(usage, node);
  for (const auto& [name, count] : idle) {
    if (count >= busy.at(name)) Fail("removing every sandbox freed no {}", name);
  }
  return idle;
}

Sample Cycle(Workload& workload, size_t cycles) {
  const std::string store = workload.Store(ParseShape("near"));
  const Json options = SandboxOptions(workload.Environment());
  const ResourceCounts usage;
  const Node node(workload.session(), store, Profiles::kUsed);
  Server server(workload.session(), node, {"--pool-size", std::to_string(kPoolSize)});
  const auto cycle = [&](size_t count) {
    ParallelFor(count, kClients, [&](size_t) {
      const std::string id = server.Create(options);
      server.Run(id, TrueJob());
      server.Remove(id);
    });
  };
  const auto count = [&] {
    Counts counts = CountWithFullPools(server, options, usage, node);
    counts["memory"] = usage.ProcessMemory();
    counts["unfreed"] = MemoryCgroups();
    return counts;
  };
  cycle(cycles / 20);  // Warm up, so that thread pools and caches reach their full size.
  const Counts before = count();
  const Clock::time_point start = Clock::now();
  cycle(cycles);
  Sample sample{.seconds = SecondsSince(start)};
  for (const auto& [name, after] : count()) {
    sample.details[name + "_before"] = before.at(name);
    sample.details[name + "_growth"] = std::max(0.0, after - before.at(name));
  }
  return sample;
}

}  // namespace

void AddCycleSuite(Plan& plan, Workload& workload, size_t divisor) {
  const size_t cycles = kCycles / divisor / divisor;
  plan.trials.push_back(
      {"cycles", "container", [&, cycles] { return Cycle(workload, cycles); }, {}, true});
  const auto add = [&](const std::string& name, const char* what, double limit, Unit unit) {
    plan.figures.push_back(
        {"cycles." + name,
         fmt::format("{} that {} cycles of create, run and remove add", what, cycles),
         {"cycles/container"},
         DetailAtMost(name + "_growth", limit, unit)});
  };
  add("mounts", "Mounts", 0, Unit::kCount);
  add("cgroups", "Cgroups", 0, Unit::kCount);
  add("processes", "Processes", 0, Unit::kCount);
  add("loops", "Loop devices", 0, Unit::kCount);
  add("descriptors", "Descriptors", 0, Unit::kCount);
  add("unfreed", "Memory cgroups, removed but not yet freed,", INFINITY, Unit::kCount);
  add("memory", "The node's processes' memory", INFINITY, Unit::kBytes);
}

}  // namespace dsec
