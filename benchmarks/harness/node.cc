#include "benchmarks/harness/node.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

// Returns a numeric field of /proc/PID/status, such as "PPid".
int64_t StatusField(pid_t pid, const std::string& name) {
  const std::string status = ReadFile(fmt::format("/proc/{}/status", pid));
  const size_t at = status.find("\n" + name + ":");
  if (at == std::string::npos) Fail("the daemon's process {} has ended", pid);
  return std::stoll(status.substr(at + name.size() + 2));
}

size_t DescriptorsOutside(const Path& directory, pid_t pid) {
  const Path table = fmt::format("/proc/{}/fd", pid);
  return std::ranges::count_if(ListDirectory(table), [&](const std::string& name) {
    std::error_code closed;
    return read_symlink(table / name, closed).parent_path() != directory;
  });
}

}  // namespace

Node::Node(const Session& session, const std::string& store, Profiles profiles, Variables settings)
    : directory_(session.scratch()), variables_(std::move(settings)) {
  variables_.insert({{"DSEC_ROOT", root()}, {"DSEC_STORE", store}});
  if (profiles == Profiles::kIgnored) variables_["DSEC_PROFILES"] = "off";
  if (profiles == Profiles::kOnlyUsed) variables_["DSEC_PROFILES"] = "use";
  Start();
}

Node::~Node() {
  // If the daemon does not stop, ~Process kills it.
  if (!daemon_.empty()) BestEffort([this] { AskToStop(); });
}

Launch Node::Command(Words command) const {
  command[0] = Program(command[0]);
  return {.command = std::move(command), .variables = variables_};
}

Sample Node::Run(const std::string& environment, const Job& job) const {
  Launch launch = Command({"dsec", "run", environment, "--"});
  launch.command.insert(launch.command.end(), job.command.begin(), job.command.end());
  launch.expected_output = job.expected_output;
  return Measure(launch);
}

Mount Node::MountTree(const std::string& environment, const std::string& options) const {
  const Path target = directory_.path() / RandomHex(8);
  MakeDirectories(target);
  Measure(Command({"mount.dsec", environment, target, "-o", "ro," + options}));
  return Mount(target);
}

void Node::Prefetch(const std::string& environment) {
  Measure(Command({"dsecfsd", "prefetch", environment}));
  Stop();
  Start();
}

void Node::Start() {
  StopIfInterrupted();
  // An interrupt must not cut the start short, which would leave a daemon that nobody owns.
  const SpawnOptions options{.variables = variables_, .new_session = true};
  const CommandResult start = RunCommand({Program("dsecfsd"), "start"}, options);
  if (start.status != 0) Fail("cannot start a node: {}", Trim(start.err));
  Cleanup stop([this] { AskToStop(); });
  std::vector<pid_t> pids = {Status().at("pid").get<pid_t>()};
  while (pids.back() != getpid()) {
    if (pids.back() <= 1)
      Fail("the daemon is not a descendant of dsec-bench, so it cannot be measured");
    pids.push_back(static_cast<pid_t>(StatusField(pids.back(), "PPid")));
  }
  for (auto pid = pids.rbegin() + 1; pid != pids.rend(); ++pid) daemon_.emplace_back(*pid);
  stop.Cancel();
}

void Node::KillWorker() {
  daemon_.back().Signal(SIGKILL);
  const pid_t killed = daemon_.back().Release();  // The holder process waits for it.
  pid_t serving = killed;
  while (serving == killed) serving = Status().at("pid");
  daemon_.back() = Process(serving);
}

Node::Resources Node::Usage() const {
  Status();
  Resources total;
  for (const Process& process : daemon_) {
    total.memory_bytes += static_cast<double>(StatusField(process.pid(), "VmRSS")) * kKiB;
    // Take the lowest of several counts, because the last client's socket or a file that is being
    // written may be open for a moment.
    size_t fewest = SIZE_MAX;
    for (int look = 0; look < 20; ++look, std::this_thread::sleep_for(Duration(5))) {
      fewest = std::min(fewest, DescriptorsOutside(root() / "cache", process.pid()));
    }
    total.descriptors += static_cast<double>(fewest);
  }
  return total;
}

void Node::AskToStop() const {
  // Measure() is not used, because it throws after an interrupt.
  RunCommand({Program("dsecfsd"), "stop"}, {.variables = variables_, .new_session = true});
}

Sample Node::Stop() {
  const Json status = Status();
  Sample cost{.requests = status.at("requests"),
              .fetched_bytes = status.at("fetched_bytes"),
              .details = {{"touched_bytes", status.at("touched_bytes")}}};
  for (const Process& process : daemon_) {
    cost.memory_bytes += static_cast<double>(StatusField(process.pid(), "VmHWM")) * kKiB;
  }
  Measure(Command({"dsecfsd", "stop"}));
  for (Process& process : daemon_) cost.written_bytes += Reap(process).written_bytes;
  daemon_.clear();
  return cost;
}

Json Node::Status() const {
  const CommandResult status = RunCommand({Program("dsecfsd"), "status", "--json"},
                                          {.variables = variables_, .new_session = true});
  if (status.status != 0) Fail("the node's daemon does not answer: {}", Trim(status.err));
  return Json::parse(status.out);
}

StoredSizes Inspect(const std::string& store, const std::string& environment) {
  const TemporaryDirectory root;
  const Json sizes = Json::parse(OutputOf({{Program("mkdsec-layer"), "inspect", "--json", "--root",
                                            root.path(), "--store", store, environment}}));
  return {sizes.at("stored_bytes"), sizes.at("unpacked_bytes"), sizes.at("metadata_bytes")};
}

Launch BuildCommand(const Path& store, const std::string& layer, const Path& source) {
  return {{Program("mkdsec-layer"), "build", layer, source},
          {{"DSEC_STORE", store}, {"DSEC_ROOT", store.native() + ".builder"}}};
}

Sample Reap(Process& daemon) {
  rusage usage{};
  wait4(daemon.Release(), nullptr, 0, &usage);
  return CostOf(usage);
}

}  // namespace dsec
