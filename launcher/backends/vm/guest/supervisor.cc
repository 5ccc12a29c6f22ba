#include "launcher/backends/vm/guest/supervisor.h"

#include <poll.h>
#include <sys/reboot.h>
#include <unistd.h>

#include <thread>

#include <sys/ioctl.h>
#include "base/error.h"
#include "base/files.h"
#include "base/socket.h"
#include "launcher/backends/vm/guest/boot.h"
#include "launcher/backends/vm/guest/interface.h"
#include "launcher/backends/vm/guest/packets.h"
#include "launcher/backends/vm/guest/reclaim.h"
#include "launcher/backends/vm/guest/root.h"
#include "launcher/backends/vm/guest/workload.h"
#include "launcher/container/protocol.h"

namespace dsec::guest {
namespace {

const Path kAgentSocket = "/agent";
// poll() always reports a port as ready while the node is disconnected, so retry at this interval.
constexpr Duration kRetryInterval{50};
// Retry for a while, because the kernel may report one server's disconnect after the next server
// has already sent data.
constexpr int kMaxRetries = 20;

class Supervisor {
 public:
  Supervisor() { commands_.Make(kFirstHostId); }

  [[noreturn]] void Run() {
    while (true) {
      Wait();
      ReadPort();
      if (agent_ && !frozen_ && packets_.port().unsent() < agent::kPieceBytes) ReadAgent();
      if (agent_) agent_->Flush();
      packets_.port().Flush();
    }
  }

 private:
  void Wait() {
    const agent::Channel& port = packets_.port();
    std::vector<pollfd> watched = {port.Watch(true)};
    if (agent_) watched.push_back(agent_->Watch(!frozen_ && port.unsent() < agent::kPieceBytes));
    const size_t first_process = watched.size();
    for (const Fd& process : workload_.processes) watched.push_back({process.get(), POLLIN});
    poll(watched.data(), watched.size(), -1);
    for (size_t i = first_process; i < watched.size(); ++i) {
      if (watched[i].revents != 0) Fail("the sandbox's init or agent has ended");
    }
  }

  void ReadPort() {
    if (packets_.port().Fill()) {
      failed_reads_ = 0;
    } else {
      // Disconnecting the agent makes it stop waiting for readers of its output.
      if (++failed_reads_ == kMaxRetries && !frozen_) agent_.reset();
      std::this_thread::sleep_for(kRetryInterval);
    }
    while (const std::optional<Packet> packet = packets_.Next()) {
      if (packet->kind == PacketKind::kStream && agent_) agent_->SendBytes(packet->content);
      if (packet->kind == PacketKind::kRequest) HandleRequest(packet->content);
      if (packet->kind != PacketKind::kHandshake) continue;
      if (!workload_.processes.empty()) agent_.emplace(ConnectTo(kAgentSocket));
      packets_.Send(PacketKind::kHandshake, packet->content);
    }
  }

  void ReadAgent() {
    if (!agent_->Fill()) Fail("the agent has ended");
    if (agent_->unread().empty()) return;
    packets_.Send(PacketKind::kStream, agent_->unread());
    agent_->Consume(agent_->unread().size());
  }

  void HandleRequest(std::string_view message) {
    const auto request = DecodeFields<agent::Request>(message, "request");
    agent::Response response{request.id};
    try {
      if (!TryEach<FindDisks, ResumeIfPaused, Start, ConnectNetwork, Freeze, Thaw, BeginPacking,
                   ReadPacked>(request.message, response.reply)) {
        Fail("the guest does not support this request");
      }
    } catch (const Error& error) {
      response.problem = agent::Problem{static_cast<int>(error.kind()), error.what()};
    }
    packets_.Send(PacketKind::kRequest, EncodeFields(response));
  }

  template <typename Message, typename... Others>
  bool TryEach(std::string_view bytes, std::string& reply) {
    if (HasTag(Message::kType, bytes)) {
      reply = EncodeFields(
          Handle(DecodeFields<Message>(AfterHeader(Message::kType, bytes), "request")));
      return true;
    }
    if constexpr (sizeof...(Others) > 0) return TryEach<Others...>(bytes, reply);
    return false;
  }

  static Nothing Handle(const FindDisks& message) {
    for (const std::string& address : message.addresses) FindDisk(address);
    return {};
  }

  static Nothing Handle(const ResumeIfPaused& message) {
    SetClock(message.unix_nanoseconds);
    Reseed(message.seed);
    return {};
  }

  Nothing Handle(const Start& start) {
    commands_.SetLimits(
        {start.memory_bytes, static_cast<double>(start.millicores) / 1000, start.pids},
        CpuClass::kLatency);
    // A kernel may support only part of DAMON.
    if (start.reclaims) BestEffort(StartReclaiming);
    AgentSetup agent_setup{commands_, ListenAt(kAgentSocket)};
    if (start.whole_system) {
      const CgroupPaths system = cgroups_.paths().Child("system");
      system_.emplace(system).Make(0);
      workload_ = StartSystem(start, std::move(agent_setup), Open(system.unified, O_PATH).get(),
                              std::move(boot_));
    } else {
      boot_ = {};
      workload_ = StartContainer(start, std::move(agent_setup), cgroups_.agents());
    }
    agent_.emplace(std::move(workload_.agent));
    return {};
  }

  Nothing Handle(const ConnectNetwork& /*message*/) {
    if (!has_network_) BringInterfaceUp(workload_.processes.at(0).get());
    has_network_ = true;
    return {};
  }

  Nothing Handle(const Freeze& message) {
    if (agent_) agent_->Flush();  // Deliver the request that stops the agent's clock.
    commands_.Freeze();
    if (system_) system_->Freeze();
    frozen_ = true;
    if (message.drop_caches) {
      SyncDisk();
      WriteFile("/proc/sys/vm/drop_caches", "1");
    }
    return {};
  }

  Nothing Handle(const Thaw& /*message*/) {
    packer_.reset();
    frozen_ = false;
    if (system_) system_->Thaw();
    commands_.Thaw();
    return {};
  }

  std::vector<std::string> Handle(const BeginPacking& /*message*/) {
    packer_.emplace();
    return LayerPacker::BackendPaths();
  }

  std::string Handle(const ReadPacked& /*message*/) {
    if (!packer_) Fail("the writable layer is not being packed");
    return packer_->Read();
  }

  BootLeftovers boot_ = SetUpMachine();
  const CgroupTree cgroups_{"dsec", std::nullopt, kFirstHostId};
  Cgroup commands_{cgroups_.paths().Child("commands")};
  std::optional<Cgroup> system_;
  Packets packets_{OpenPort(), SIZE_MAX};
  int failed_reads_ = 0;

  Workload workload_;
  std::optional<agent::Channel> agent_;
  bool has_network_ = false;
  bool frozen_ = false;
  std::optional<LayerPacker> packer_;
};

}  // namespace

void RunSupervisor() noexcept {
  // The supervisor is never destroyed, because its destructor would wait for its processes.
  std::optional<Supervisor> supervisor;
  try {
    supervisor.emplace().Run();
  } catch (const std::exception& error) {
    // Reopen the console, because the system's init may have hung up the old descriptor.
    const Fd console(open("/dev/console", O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
    const int out = console ? console.get() : STDERR_FILENO;
    dprintf(out, "dsec-agent: %s\n", error.what());
    // Wait with a bound, since tcdrain() would hang if a getty took over the console meanwhile.
    int unsent = 0;
    for (int attempt = 0; attempt < kMaxRetries && ioctl(out, TIOCOUTQ, &unsent) == 0; ++attempt) {
      std::this_thread::sleep_for(kRetryInterval);
      if (unsent == 0) break;
    }
  }
  // This skips the shutdown of devices, in which Linux 7.3 waits for ever to flush a mapped layer.
  BestEffort([] { WriteFile("/proc/sysrq-trigger", "b"); });
  reboot(RB_AUTOBOOT);
  _exit(1);
}

}  // namespace dsec::guest
