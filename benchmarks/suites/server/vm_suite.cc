// MicroVMs: how soon they start, what they fetch, and how much of the node's memory they take.
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "base/thread_pool.h"
#include "benchmarks/harness/resource_counts.h"
#include "benchmarks/harness/server.h"
#include "benchmarks/suites/server/suites.h"

namespace dsec {
namespace {

constexpr size_t kStarts = 10;
constexpr size_t kGuestReaders = 8;
constexpr size_t kDataBytes = 300'000'000;
constexpr size_t kIdleGuests = 50;
constexpr size_t kPapersDensity = 800;
constexpr size_t kReclaimGuests = 4;
// How long the guests' memory is watched, starting before they read.
constexpr Duration kWindow = std::chrono::seconds(30);
constexpr Duration kSampleGap(250);
constexpr Duration kGuestSettling(5000);
constexpr double kNoTarget = INFINITY;

// A cold node with a server.
class VmNode {
 public:
  VmNode(Workload& workload, const std::string& environment, const Words& flags = {},
         const char* shape = "near")
      : node_(workload.session(), workload.Store(ParseShape(shape)), Profiles::kIgnored),
        server_(workload.session(), node_, flags),
        options_(SandboxOptions(environment)) {
    options_["backend"] = "microvm";
  }

  const Server& server() const { return server_; }
  std::string Start(const Job& job = TrueJob()) const {
    std::string id = server_.Create(options_);
    server_.Run(id, job);
    return id;
  }
  Words StartMany(size_t count) const {
    Words ids(count);
    ParallelFor(count, CoreCount(), [&](size_t i) { ids[i] = Start(); });
    return ids;
  }
  void RunOnEach(const Words& ids, const Job& job) const {
    ParallelFor(ids.size(), ids.size(), [&](size_t i) { server_.Run(ids[i], job); });
  }

 private:
  Node node_;
  Server server_;
  Json options_;
};

// Returns the reference environment plus a layer with /data, a file that does not compress.
std::string WithData(Workload& workload, Path* file = nullptr) {
  const Path tree = workload.Input("vm-data", [](const Path& directory) {
    std::mt19937_64 random(kDataBytes);
    std::vector<uint64_t> words(kDataBytes / sizeof(uint64_t));
    std::ranges::generate(words, random);
    MakeDirectories(directory);
    WriteFile(directory / "data", {reinterpret_cast<const char*>(words.data()), kDataBytes});
  });
  if (file != nullptr) *file = tree / "data";
  return workload.Environment() + "," + workload.Layer("workspace/vm-data:1", tree);
}

Sample TimeStarts(Workload& workload, const char* templates) {
  const VmNode node(workload, workload.Environment(), {"--vm-templates", templates});
  std::vector<double> seconds;
  // The first start is not counted, because it makes the template and fills the cache.
  for (size_t i = 0; i <= kStarts; ++i) {
    std::string id;
    const Sample one = TimeEach(1, kSampleGap, [&] { id = node.Start(); });
    if (i > 0) seconds.push_back(one.seconds);
    node.server().Remove(id);
  }
  return {.seconds = Median(seconds)};
}

// Samples the counted processes' memory while `work` runs. Returns the peak, and the mean as the
// detail "mean_bytes".
Sample WatchMemory(const ResourceCounts& usage, const std::function<void()>& work) {
  Sample sample;
  const Clock::time_point start = Clock::now();
  double byte_seconds = 0;
  const auto look = [&] {
    const double bytes = usage.ProcessMemory();
    const double before = std::exchange(sample.seconds, SecondsSince(start));
    byte_seconds += bytes * (sample.seconds - before);
    sample.memory_bytes = std::max(sample.memory_bytes, bytes);
  };
  {
    const std::jthread watcher([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); SleepUnlessStopped(kSampleGap, stop)) look();
    });
    work();
  }
  look();
  sample.details["mean_bytes"] = byte_seconds / sample.seconds;
  return sample;
}

Sample ShareData(Workload& workload, const char* dax, size_t readers) {
  Path data;
  const std::string environment = WithData(workload, &data);
  const std::string sum = OutputOf({{"md5sum", data}}).substr(0, 32);
  const ResourceCounts usage;
  const VmNode node(workload, environment, {"--vm-dax", dax});
  const Words ids = node.StartMany(readers);
  return WatchMemory(usage,
                     [&] { node.RunOnEach(ids, {"sum", {"md5sum", "/data"}, sum + "  /data\n"}); });
}

Sample ReadFreeAndIdle(Workload& workload, const char* reclaim, Duration window) {
  const std::string environment = WithData(workload);
  const ResourceCounts usage;
  const VmNode node(workload, environment, {"--vm-reclaim", reclaim});
  const Words ids = node.StartMany(kReclaimGuests);
  const Job job{"read", {"dd", "if=/data", "of=/dev/null", "bs=300M", "iflag=fullblock"}};
  return WatchMemory(usage, [&] {
    const Clock::time_point end = Clock::now() + window;
    node.RunOnEach(ids, job);
    std::this_thread::sleep_until(end);
  });
}

Sample RunCold(Workload& workload, const char* shape) {
  const std::string environment = workload.Environment();
  const VmNode node(workload, environment, {}, shape);
  return workload.session().CountTraffic(
      ParseShape(shape), [&] { return TimeEach(1, Duration(0), [&] { node.Start(PyJob()); }); });
}

Sample PauseAndResume(Workload& workload) {
  const ResourceCounts usage;
  const VmNode node(workload, workload.Environment(), {"--pool-size", "0"});
  node.server().Remove(node.Start());
  std::this_thread::sleep_for(kSampleGap);
  const auto count_more = [&, earlier = usage.Processes()] {
    std::set<pid_t> now = usage.Processes();
    std::erase_if(now, [&](pid_t pid) { return earlier.contains(pid); });
    return now.size();
  };
  const std::string id = node.Start(PyJob());
  if (count_more() == 0) Fail("a running VM's processes were not found");
  Sample sample = TimeEach(
      1, Duration(0), [&] { node.server().Request("POST", "/v1/sandboxes/" + id + "/pause"); });
  std::this_thread::sleep_for(kSampleGap);
  sample.details["processes"] = static_cast<double>(count_more());
  sample.details["resume_seconds"] =
      TimeEach(1, Duration(0), [&] { node.server().Run(id, TrueJob()); }).seconds;
  return sample;
}

Sample Idle(Workload& workload, size_t count) {
  const ResourceCounts usage;
  const VmNode node(workload, workload.Environment(), {"--pool-size", "0"});
  node.Start();  // The first VM loads what all VMs share.
  workload.session().Settle();
  const double own = usage.PrivateMemory();
  const double available = MachineMemory().at("MemAvailable");
  node.StartMany(count);
  std::this_thread::sleep_for(kGuestSettling);
  const double fall = (available - MachineMemory().at("MemAvailable")) / static_cast<double>(count);
  return {.details = {{"private_bytes", (usage.PrivateMemory() - own) / static_cast<double>(count)},
                      {"all_bytes", fall},
                      {"papers_bytes", fall * kPapersDensity}}};
}

void AddSpeedFigures(Plan& plan, Workload& workload, const Words& required_programs) {
  plan.trials.insert(
      plan.trials.end(),
      {{"vm-start", "template", [&] { return TimeStarts(workload, "on"); }, required_programs},
       {"vm-start", "boot", [&] { return TimeStarts(workload, "off"); }, required_programs},
       {"vm-py", "near", [&] { return RunCold(workload, "near"); }, required_programs, true},
       {"vm-py", "far", [&] { return RunCold(workload, "far"); }, required_programs, true},
       {"vm-pause", "py", [&] { return PauseAndResume(workload); }, required_programs, true}});
  const auto fetched = [&](const std::vector<Sample>& sides) {
    const double stored = workload.SizesOf(workload.Environment()).stored_bytes;
    return Verdict{sides[0].fetched_bytes / stored, 0.2, Unit::kShare};
  };
  plan.figures.insert(plan.figures.end(),
                      {{"vm.start",
                        "A microVM's create and first command / the same with a boot",
                        {"vm-start/template", "vm-start/boot"},
                        AtMost(0.3)},
                       {"vm.bytes.near",
                        "What py fetches in a cold microVM / the stored size",
                        {"vm-py/near"},
                        fetched},
                       {"vm.bytes.far", "The same from the far store", {"vm-py/far"}, fetched},
                       {"vm.paused",
                        "The processes of a paused microVM",
                        {"vm-pause/py"},
                        DetailAtMost("processes", 0, Unit::kCount)}});
}

void AddMemoryFigures(Plan& plan, Workload& workload, const Words& required_programs,
                      size_t divisor) {
  const size_t idle_guests = kIdleGuests / divisor;
  const Duration window = kWindow / divisor;
  plan.trials.insert(
      plan.trials.end(),
      {{"vm-share", "dax", [&] { return ShareData(workload, "on", kGuestReaders); },
        required_programs, true},
       {"vm-share", "blk", [&] { return ShareData(workload, "off", kGuestReaders); },
        required_programs, true},
       {"vm-reclaim", "on", [&, window] { return ReadFreeAndIdle(workload, "on", window); },
        required_programs, true},
       {"vm-reclaim", "off", [&, window] { return ReadFreeAndIdle(workload, "off", window); },
        required_programs, true},
       {"vm-idle", "many", [&, idle_guests] { return Idle(workload, idle_guests); },
        required_programs, true}});
  const auto over_time = [](const std::vector<Sample>& sides) {
    return Verdict{sides[0].details.at("mean_bytes") / sides[1].details.at("mean_bytes"), 0.75};
  };
  plan.figures.insert(plan.figures.end(),
                      {{"vm.dax",
                        "Peak memory of eight that read 300 MB, with DAX / with virtio-blk",
                        {"vm-share/dax", "vm-share/blk"},
                        AtMost(0.5, &Sample::memory_bytes)},
                       {"vm.reclaim",
                        "Memory over time as guests read, free and idle, with reclaim / without",
                        {"vm-reclaim/on", "vm-reclaim/off"},
                        over_time},
                       {"vm.idle.private",
                        fmt::format("The private memory of each of {} idle microVMs", idle_guests),
                        {"vm-idle/many"},
                        DetailAtMost("private_bytes", kNoTarget, Unit::kBytes)},
                       {"vm.idle.all",
                        "The fall in MemAvailable for each",
                        {"vm-idle/many"},
                        DetailAtMost("all_bytes", kNoTarget, Unit::kBytes)},
                       {"vm.idle.800",
                        "That times the paper's 800 a node; not run",
                        {"vm-idle/many"},
                        DetailAtMost("papers_bytes", kNoTarget, Unit::kBytes)}});
}

}  // namespace

void AddVmSuite(Plan& plan, Workload& workload, size_t divisor) {
  const Words required_programs = {"qemu-system-x86_64"};
  AddSpeedFigures(plan, workload, required_programs);
  AddMemoryFigures(plan, workload, required_programs, divisor);
}

}  // namespace dsec
