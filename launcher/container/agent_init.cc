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

namespace dsec {
namespace {

// Each command that runs takes a few of the agent's descriptors. Returns the limit as it was.
rlimit RaiseDescriptorLimit() {
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit raised{before.rlim_max, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &raised);
  return before;
}

void Confine(CpuClass cpu_class) {
  HideHostsCgroups();
  DropCapabilities();
  if (cpu_class != CpuClass::kBestEffort) return;
  // Only with a limit of 0 can a process not leave this policy.
  const rlimit none{};
  const sched_param no_priority{};
  if (setrlimit(RLIMIT_NICE, &none) != 0 || sched_setscheduler(0, SCHED_IDLE, &no_priority) != 0) {
    FailErrno("cannot lower the command's priority");
  }
}

}  // namespace

void PrepareAgent(int control, int listener, const std::vector<Fd>& cgroup_files,
                  CpuClass cpu_class) {
  std::vector<int> given = {listener};
  for (const Fd& file : cgroup_files) given.push_back(file.get());
  Tell(control, Say::kPrepare, std::string(1, static_cast<char>(cpu_class)), given);
}

agent::Surroundings SurroundingsOf(std::vector<Fd> cgroup_files) {
  agent::Surroundings surroundings{.cgroup = std::move(cgroup_files.at(0)),
                                   .memory_events = std::move(cgroup_files.at(1)),
                                   .pids_events = std::move(cgroup_files.at(2))};
  std::move(cgroup_files.begin() + 3, cgroup_files.end(),
            std::back_inserter(surroundings.more_cgroups));
  surroundings.confine = [usual = RaiseDescriptorLimit()] { setrlimit(RLIMIT_NOFILE, &usual); };
  return surroundings;
}

void RunAgentInit(int control) noexcept {
  BestEffort([&] {
    Fd listener;
    std::optional<agent::Surroundings> surroundings;
    SetUpOrReport(control, [&] {
      const std::string hostname = LeaveHostAndBecomeRoot(control);
      Tell(control, Say::kReady, hostname);
      Message order = Hear(control);  // kPrepare
      EnterFileTree(hostname);
      FilterSystemCalls();

      std::vector<Fd>& given = order.descriptors;
      listener = std::move(given.at(0));
      // Whoever connects is told who listened last, and so learns our pid.
      Check(listen(listener.get(), SOMAXCONN), "cannot listen for the server");
      given.erase(given.begin());
      surroundings = SurroundingsOf(std::move(given));
      surroundings->confine = [cpu_class = static_cast<CpuClass>(order.bytes.at(1)),
                               first = surroundings->confine] {
        first();
        Confine(cpu_class);
      };
    });
    Tell(control, Say::kReady);
    // They were copies of `control`, which would keep it open.
    for (int fd = 0; fd < 3; ++fd) dup2(surroundings->null.get(), fd);
    agent::Serve(*surroundings, Fd(control), std::move(listener));
  });
  _exit(0);
}

}  // namespace dsec
