// Measures a fleet of four nodes on one machine, with a real etcd.
#include <csignal>
#include <list>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/cleanup.h"
#include "base/thread_pool.h"
#include "benchmarks/harness/server.h"
#include "benchmarks/stores/loopback.h"
#include "benchmarks/suites/fleet/suites.h"

namespace dsec {
namespace {

constexpr size_t kFleetNodes = 4;
constexpr size_t kCreations = 2000;
constexpr size_t kFleetCreators = 64;
constexpr size_t kFleetCommands = 1000;
constexpr Duration kLease = std::chrono::seconds(10);
constexpr Duration kFleetTimeout = std::chrono::seconds(60);
constexpr Duration kPollInterval(20);

void Await(const char* what, const std::function<bool()>& condition) {
  for (const auto end = Clock::now() + kFleetTimeout; !condition();) {
    if (Clock::now() > end) Fail("{} did not happen", what);
    std::this_thread::sleep_for(kPollInterval);
  }
}

class LocalFleet {
 public:
  explicit LocalFleet(Workload& workload) {
    const std::string etcd = StartEtcd(workload.session().NewDirectory());
    const std::string token = RandomHex(16);
    for (size_t i = 0; i < kFleetNodes; ++i) {
      const Node& node = nodes_.emplace_back(workload.session(), workload.Store(ParseShape("near")),
                                             Profiles::kUsed);
      servers_.push_back(std::make_unique<Server>(
          workload.session(), node,
          Words{"--etcd", etcd, "--node-name", fmt::format("n{}", i), "--overcommit", "1000",
                "--lease", fmt::format("{}ms", kLease.count())},
          token));
    }
    for (const auto& server : servers_) {
      Await("the forming of the fleet",
            [&] { return server->Request("GET", "/v1/nodes").at("nodes").size() == kFleetNodes; });
    }
  }
  // Remove the sandboxes while all nodes are still running.
  ~LocalFleet() {
    BestEffort([this] { servers_[0]->RemoveAll(); });
  }

  const Server& operator[](size_t turn) const { return *servers_[turn % kFleetNodes]; }
  static size_t NodeOf(const std::string& id) { return id.back() - '0'; }

 private:
  std::string StartEtcd(const Path& home) {
    const Fd log = Open(home / "log", O_WRONLY | O_CREAT);
    const uint16_t port = PortOf(ListenOnLoopback(0));
    std::string url = fmt::format("http://127.0.0.1:{}", port);
    etcd_ =
        Process::Spawn({"etcd", "--data-dir", home / "data", "--listen-client-urls", url,
                        "--advertise-client-urls", url, "--listen-peer-urls", "http://127.0.0.1:0"},
                       {.descriptors = {{1, log.get()}, {2, log.get()}}, .new_session = true});
    Await("the start of etcd", [&] {
      int status = 0;
      BestEffort([&] { status = http::Client(url).Send({.target = "/health"})->status(); });
      return status == 200;
    });
    return url;
  }

  Process etcd_;
  std::list<Node> nodes_;
  std::vector<std::unique_ptr<Server>> servers_;
};

Sample Burst(Workload& workload, size_t count) {
  const Json options = SandboxOptions(workload.Environment());
  const LocalFleet fleet(workload);
  std::atomic<size_t> failed = 0;
  const Clock::time_point start = Clock::now();
  ParallelFor(count, kFleetCreators, [&](size_t i) {
    Json keyed = options;
    keyed["key"] = std::to_string(i);
    if (!BestEffort([&] { fleet[i].Create(keyed); })) ++failed;
  });
  Sample sample{.seconds = SecondsSince(start)};
  double fullest = 0;
  double all = 0;
  for (size_t i = 0; i < kFleetNodes; ++i) {
    const double here = fleet[i].Request("GET", "/v1/node").at("sandboxes");
    fullest = std::max(fullest, here);
    all += here;
  }
  sample.details = {{"failed", static_cast<double>(failed)},
                    {"above_mean", fullest / (all / kFleetNodes) - 1}};
  return sample;
}

Sample Hop(Workload& workload, size_t commands) {
  const Json options = SandboxOptions(workload.Environment());
  const LocalFleet fleet(workload);
  const std::string id = fleet[0].Create(options);
  std::vector<double> seconds[2];
  for (size_t i = 0; i < 2 * commands; ++i) {
    const Server& entry = fleet[LocalFleet::NodeOf(id) + i % 2];
    seconds[i % 2].push_back(TimeEach(1, Duration(0), [&] { entry.Run(id, TrueJob()); }).seconds);
  }
  return {.seconds = Median(seconds[1]),
          .details = {{"direct_seconds", Median(seconds[0])},
                      {"added_seconds", Median(seconds[1]) - Median(seconds[0])}}};
}

// SIGSTOP imitates a dead machine: a stopped process neither answers nor resets connections.
Sample Lose(Workload& workload) {
  const Json options = SandboxOptions(workload.Environment());
  const LocalFleet fleet(workload);
  const std::string id = fleet[0].Create(options);
  const Server& victim = fleet[LocalFleet::NodeOf(id)];
  const auto await_status = [&](int status) {
    Await("the expected answer", [&] {
      return fleet[LocalFleet::NodeOf(id) + 1].StatusOf("/v1/sandboxes/" + id) == status;
    });
  };
  const Cleanup revive([&] {
    victim.Signal(SIGCONT);
    await_status(200);
    victim.Remove(id);
  });
  victim.Signal(SIGSTOP);
  return TimeEach(1, Duration(0), [&] { await_status(410); });
}

}  // namespace

void AddFleetSuite(Plan& plan, Workload& workload, size_t divisor) {
  const size_t creations = kCreations / divisor;
  const size_t commands = kFleetCommands / divisor;
  const Words required_programs = {"etcd"};
  plan.trials.insert(
      plan.trials.end(),
      {{"fleet-burst", "four", [&, creations] { return Burst(workload, creations); },
        required_programs, true},
       {"fleet-hop", "other", [&, commands] { return Hop(workload, commands); }, required_programs},
       {"fleet-lost", "stopped", [&] { return Lose(workload); }, required_programs}});
  const auto within_lease = [](const std::vector<Sample>& sides) {
    return Verdict{sides[0].seconds, std::chrono::duration<double>(kLease).count(), Unit::kSeconds};
  };
  plan.figures.insert(
      plan.figures.end(),
      {{"fleet.failed",
        fmt::format("Of a burst of {} creations on four nodes, those that failed", creations),
        {"fleet-burst/four"},
        DetailAtMost("failed", 0, Unit::kCount)},
       {"fleet.fullest",
        "The fullest node above the mean",
        {"fleet-burst/four"},
        DetailAtMost("above_mean", 0.15, Unit::kShare)},
       {"fleet.hop",
        "What going through another node adds to a command",
        {"fleet-hop/other"},
        DetailAtMost("added_seconds", 0.001, Unit::kSeconds)},
       {"fleet.lost",
        "From a node's end until its sandbox is reported as lost",
        {"fleet-lost/stopped"},
        within_lease}});
}

}  // namespace dsec
