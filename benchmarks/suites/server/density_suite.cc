// Measures the memory and the command latency of a node that is full of idle containers.
#include <cmath>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/thread_pool.h"
#include "benchmarks/harness/resource_counts.h"
#include "benchmarks/harness/server.h"
#include "benchmarks/suites/server/suites.h"

namespace dsec {
namespace {

constexpr size_t kContainers = 3200;
constexpr size_t kCreators = 8;
constexpr size_t kCommands = 400;
constexpr Duration kCommandGap(10);
// The kernel frees much of a container's memory only after a delay.
constexpr Duration kSettling(3000);
constexpr double kMemoryEach = 1.5 * kMiB;

// MemAvailable counts reclaimable slabs and buffers as free, though a mounted filesystem pins some
// of them. These fields count them in full. Kernel stacks are part of VmallocUsed.
constexpr const char* kKernelParts[] = {"Slab",        "PageTables", "Percpu",
                                        "VmallocUsed", "Shmem",      "Buffers"};

Counts SettledMemory(const Session& session) {
  session.Settle();
  std::this_thread::sleep_for(kSettling);
  return MachineMemory();
}

Sample Fill(Workload& workload, size_t count, size_t commands) {
  const std::string store = workload.Store(ParseShape("near"));
  const Json options = SandboxOptions(workload.Environment());
  const ResourceCounts usage;
  const Counts before = SettledMemory(workload.session());

  const Node node(workload.session(), store, Profiles::kUsed);
  const double overcommit = static_cast<double>(count * kSandboxMemory) / before.at("MemTotal");
  const Server server(workload.session(), node,
                      {"--max-sandboxes", std::to_string(count), "--overcommit",
                       fmt::format("{:.0f}", 2 * std::ceil(overcommit))});
  Words ids(count);
  const Clock::time_point start = Clock::now();
  ParallelFor(count, kCreators, [&](size_t i) {
    ids[i] = server.Create(options);
    server.Run(ids[i], TrueJob());
  });
  const double fill_seconds = SecondsSince(start);

  const Counts after = SettledMemory(workload.session());
  Counts parts = {{"processes", usage.ProcessMemory()}};
  for (const char* part : kKernelParts)
    parts[part] = std::max(0.0, after.at(part) - before.at(part));

  // On a full node, each command goes to a container that has been idle since its first command.
  size_t turn = 0;
  Sample sample = TimeEach(commands, kCommandGap,
                           [&] { server.Run(ids[turn++ * count / commands], TrueJob()); });
  sample.memory_bytes = std::max(0.0, before.at("MemAvailable") - after.at("MemAvailable"));
  sample.details["fill_seconds"] = fill_seconds;
  sample.details["bytes_each"] = sample.memory_bytes / static_cast<double>(count);
  for (const auto& [part, bytes] : parts) {
    sample.details[part + "_bytes_each"] = bytes / static_cast<double>(count);
    sample.details["summed_bytes_each"] += bytes / static_cast<double>(count);
  }
  return sample;
}

}  // namespace

void AddDensitySuite(Plan& plan, Workload& workload, size_t divisor) {
  const size_t count = kContainers / divisor / divisor;
  const size_t commands = kCommands / divisor;
  plan.trials.push_back(
      {"idle", "one", [&, commands] { return Fill(workload, 1, commands); }, {}, true});
  plan.trials.push_back(
      {"idle", "many", [&, count, commands] { return Fill(workload, count, commands); }, {}, true});
  plan.figures.push_back(
      {"density.memory",
       fmt::format("The fall in MemAvailable for each of {} idle containers", count),
       {"idle/many"},
       DetailAtMost("bytes_each", kMemoryEach, Unit::kBytes)});
  plan.figures.push_back({"density.summed",
                          "The same as a sum of the node's processes and the kernel's memory",
                          {"idle/many"},
                          DetailAtMost("summed_bytes_each", kMemoryEach, Unit::kBytes)});
  plan.figures.push_back({"density.command",
                          "A command among them / with one container",
                          {"idle/many", "idle/one"},
                          AtMost(1.5)});
}

}  // namespace dsec
