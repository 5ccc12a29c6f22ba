#include "benchmarks/baselines/docker.h"

#include <fcntl.h>
#include <sched.h>

#include <csignal>

#include "base/text.h"
#include "launcher/container/init_steps.h"

namespace dsec {
namespace {

// runc makes a cgroup with a relative name beneath its own, in every hierarchy.
void RemoveOwnCgroups(const std::string& name) {
  const Path top = "/sys/fs/cgroup";
  std::vector<std::string> hierarchies = ListDirectory(top);
  hierarchies.emplace_back(".");
  const std::string listing = ReadFile("/proc/self/cgroup");
  for (const std::string_view line : Split(Trim(listing), '\n')) {
    for (const std::string& hierarchy : hierarchies) {
      const Path cgroup = top / hierarchy / line.substr(line.find('/') + 1) / name;
      for (const Path& directory : {cgroup / "buildkit", cgroup}) rmdir(directory.c_str());
    }
  }
}

}  // namespace

void IsolateForEngines() {
  Check(unshare(CLONE_NEWNET), "cannot make a network namespace");
  RaiseLoopback();
  Mount("dsec-bench", "/run", "tmpfs").Release();
}

Docker::Docker(const Session& session, const Node* node) : directory_(session.scratch()) {
  const Path& top = directory();
  // The path of a socket must be short.
  const Path run = "/run" / Path(cgroup_);
  std::string containerd = fmt::format(
      "version = 2\nroot = {0}\nstate = '{1}/state'\ngrpc.address = '{1}/containerd'\n"
      "disabled_plugins = ['io.containerd.grpc.v1.cri', 'io.containerd.internal.v1.opt', "
      "'io.containerd.nri.v1.nri']\n",
      Json(top / "containerd").dump(), run.native());
  Json docker = {
      {"storage-driver", node != nullptr ? "dsec" : "overlayfs"},
      {"features", {{"containerd-snapshotter", true}, {"lazy-pull", node != nullptr}}},
      {"containerd", run / "containerd"},
      {"hosts", {"unix://" + (run / "docker").native()}},
      {"data-root", top / "docker"},
      {"exec-root", run / "exec"},
      {"pidfile", run / "pid"},
      {"cgroup-parent", cgroup_},
      {"bridge", "none"},
      // Compose makes a network for each project, and by default there is room for only 31.
      {"default-address-pools", Json::array({{{"base", "10.200.0.0/16"}, {"size", 24}}})},
      {"iptables", false},
      {"ip6tables", false},
      {"ip-forward", false}};
  MakeDirectories(run);
  if (node != nullptr) {
    containerd +=
        fmt::format("[proxy_plugins.dsec]\ntype = 'snapshot'\naddress = '{}/dsec'\n", run.native());
    docker["authorization-plugins"] = Json::array({"dsec"});
    Start(node->Command({"dsec-snapshotter", "--address", run / "dsec"}), run / "dsec");
  }
  WriteFile(top / "containerd.toml", containerd);
  WriteFile(top / "daemon.json", docker.dump());
  Start({{"containerd", "--config", top / "containerd.toml"}}, run / "containerd");
  Start({{"dockerd", "--config-file", top / "daemon.json"}}, run / "docker");
  Measure(Command({"docker", "images"}));
}

Docker::~Docker() {
  for (; !daemons_.empty(); daemons_.pop_back()) {
    BestEffort([this] {
      daemons_.back().Signal(SIGTERM);
      daemons_.back().Wait();
    });
  }
  BestEffort([this] { RemoveOwnCgroups(cgroup_); });
}

void Docker::Start(const Launch& daemon, const Path& socket) {
  const Fd log = Open(directory() / "log", O_WRONLY | O_CREAT | O_APPEND);
  daemons_.push_back(Process::Spawn(
      daemon.command,
      {.descriptors = {{1, log.get()}, {2, log.get()}}, .variables = daemon.variables}));
  AwaitFile(socket, daemon.command.front());
}

Launch Docker::Command(Words command) const {
  return {std::move(command), {{"DOCKER_HOST", fmt::format("unix:///run/{}/docker", cgroup_)}}};
}

Sample Docker::Run(const std::string& image, const Job& job) const {
  Launch launch = Command({"docker", "run", "--quiet", "--rm", "--network=none", image});
  launch.command.insert(launch.command.end(), job.command.begin(), job.command.end());
  launch.expected_output = job.expected_output;
  return Measure(launch);
}

}  // namespace dsec
