#include "launcher/container/agent_init.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "launcher/agent/agent.h"
#include "launcher/container/confine.h"
#include "launcher/container/file_tree.h"
#include "launcher/container/init_steps.h"
#include "launcher/container/protocol.h"
#include "layerstore/core/codec.h"

namespace dsec {
namespace {

// The agent needs a few descriptors for each running command.
void RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void Confine(CpuClass cpu_class) {
  HideHostsCgroups();
  DropCapabilities();
  if (cpu_class != CpuClass::kBestEffort) return;
  const sched_param no_priority{};
  Check(sched_setscheduler(0, SCHED_IDLE, &no_priority), "cannot lower the command's priority");
}

}  // namespace

void PrepareAgent(int control, int listener, const std::vector<Fd>& cgroup_files,
                  const SystemSettings& settings, CpuClass cpu_class) {
  std::vector<int> given;
  if (listener >= 0) given.push_back(listener);
  for (const Fd& file : cgroup_files) given.push_back(file.get());
  Tell(control, InitMessage::kPrepare,
       EncodeFields(settings) + EncodeFields(static_cast<int>(cpu_class)), given);
}

agent::Resources AgentResources(std::vector<Fd> cgroup_files, Ulimits ulimits) {
  agent::Resources resources{.cgroup = std::move(cgroup_files.at(0)),
                             .memory_events = std::move(cgroup_files.at(1)),
                             .pids_events = std::move(cgroup_files.at(2)),
                             .memory_counts = std::move(cgroup_files.at(3)),
                             .ulimits = std::move(ulimits)};
  std::move(cgroup_files.begin() + 4, cgroup_files.end(),
            std::back_inserter(resources.more_cgroups));
  RaiseDescriptorLimit();
  return resources;
}

void RunAgentInit(int control) noexcept {
  BestEffort([&] {
    Fd listener;
    std::optional<agent::Resources> resources;
    SetUpOrReport(control, [&] {
      LeaveHostAndBecomeRoot(control);
      Tell(control, InitMessage::kReady);
      Message order = ReceiveOrExit(control);  // kPrepare
      SystemSettings settings;
      int cpu_class = 0;
      Decoder(std::string_view(order.bytes).substr(1), "order")(settings, cpu_class);
      EnterFileTree(settings);
      FilterSystemCalls();

      std::vector<Fd>& given = order.descriptors;
      if (given.empty()) {
        resources = agent::Resources{.ulimits = std::move(settings.ulimits)};
      } else {
        listener = std::move(given.front());
        // Call listen() again, because the kernel tells a connecting server the pid of the last
        // process that did so. That is how the server learns our pid.
        Check(listen(listener.get(), SOMAXCONN), "cannot listen for the server");
        given.erase(given.begin());
        resources = AgentResources(std::move(given), std::move(settings.ulimits));
      }
      resources->confine = [cpu_class] { Confine(static_cast<CpuClass>(cpu_class)); };
    });
    Tell(control, InitMessage::kReady);
    // Replace descriptors 0 to 2. They were copies of `control`, and would keep it open.
    for (int fd = 0; fd < 3; ++fd) dup2(resources->null.get(), fd);
    agent::Serve(*resources, Fd(control), std::move(listener));
  });
  _exit(0);
}

}  // namespace dsec
