#include "launcher/run/plain_container.h"

#include <sys/mount.h>
#include <unistd.h>

#include <deque>
#include <future>

#include "base/signals.h"
#include "launcher/agent/client.h"
#include "launcher/container/container_init.h"
#include "launcher/limits/store_time.h"
#include "launcher/run/terminal.h"

namespace dsec {
namespace {

constexpr uint64_t kOnlyJob = 1;

Outcome OutcomeOf(const agent::Ending& ending, std::optional<Duration> timeout) {
  if (ending.timed_out) {
    return {kStatusTimedOut, fmt::format("the command was killed after its timeout of {:g} s",
                                         std::chrono::duration<double>(*timeout).count())};
  }
  if (!ending.problem) return {ending.status};
  // A wrong flag or an unreadable layer is not the command's fault, so it gets DSec's own status.
  const auto kind = static_cast<ErrorKind>(ending.problem->kind);
  const bool is_ours = kind == ErrorKind::kUsage || kind == ErrorKind::kUnavailable;
  return {is_ours ? kStatusOurFailure : ending.status, ending.problem->text};
}

// The only command of a container. The container is killed as soon as the command has ended.
class LocalCommand final : public RunningCommand {
 public:
  LocalCommand(Fd agent_socket, const Process& init, const EnvironmentMount& environment,
               const ProcessSpec& process, std::optional<Duration> timeout)
      : environment_(environment), pid_namespace_(PidNamespaceOf(std::to_string(init.pid()))) {
    const Cleanup unblock = BlockSignals();
    agent_ = poller_.emplace().Connect(std::move(agent_socket));
    const winsize window = OwnWindowSize();
    agent::Start start{.job = kOnlyJob,
                       .process = process,
                       .more_input = process.has_input,
                       .window = {window.ws_row, window.ws_col},
                       .paced = true};
    if (timeout) start.timeout_milliseconds = timeout->count();
    agent_->Tell(start);
    // Wait on a separate thread, so that the container ends even while nobody reads our output.
    ended_ = std::async(std::launch::async, [this, &init, timeout] {
      if (timeout) ExtendTimeout(*timeout, init);
      const agent::Ending ending = agent_->Call(agent::Await{kOnlyJob});
      // The layers go with the container, so ask about them first.
      const std::optional<Outcome> fault = FindOurFault(ending);
      for (const std::scoped_lock lock(mutex_); !has_all_output_;) FetchOutput();
      // When pid 1 dies, the kernel kills the rest of its namespace.
      init.Signal(SIGKILL);
      return fault.value_or(OutcomeOf(ending, timeout));
    });
  }

  // If an exception brought us here, `ended_` is still waiting. Closing the connection ends that.
  ~LocalCommand() override {
    BestEffort([this] { agent_->Close("the sandbox was removed"); });
  }

  std::optional<Output> NextOutput() override {
    if (const std::scoped_lock lock(mutex_);
        !unread_.empty() || (!has_all_output_ && FetchOutput())) {
      Output next = std::move(unread_.front());
      unread_.pop_front();
      return next;
    }
    outcome_ = ended_.get();
    return std::nullopt;
  }

  Outcome outcome() const override { return outcome_; }

  bool WriteInput(uint64_t offset, std::string_view bytes,
                  const std::stop_token& /*stop*/) override {
    bool reads = false;
    // Ignore errors. If the agent has gone, NextOutput() reports that.
    BestEffort([&] {
      reads = agent_->Call(agent::Write{kOnlyJob, offset, std::string(bytes), bytes.empty()});
    });
    return reads;
  }

  void Signal(int signal, bool whole_group) override {
    whole_group ? agent_->Tell(agent::Signal{kOnlyJob, signal})
                : agent_->Tell(agent::SignalFirstProcess{{kOnlyJob, signal}});
  }

  void Resize(winsize size) override {
    agent_->Tell(agent::Resize{kOnlyJob, {size.ws_row, size.ws_col}});
  }

 private:
  // Returns when the command has ended, or has had all the time that the store owes it.
  void ExtendTimeout(Duration timeout, const Process& init) {
    StallSampler sampler;
    const Cleanup sampling = sampler.Watch(
        ThreadsInProc, [&] { return fmt::format("/proc/{}/root/proc", init.pid()); }, sampled_);
    for (std::optional so_far = Duration(0); so_far;) {
      if (!agent_->Call(agent::Extend{kOnlyJob, so_far->count()})) return;
      const Duration earlier = *std::exchange(so_far, std::nullopt);
      BestEffort([&] {
        so_far = StoreTime::Of(began_, *sampled_, environment_.CheckReads(pid_namespace_, began_))
                     .NextExtension(timeout, earlier);
      });
    }
    agent_->Tell(agent::Extend{.job = kOnlyJob, .last = true});
  }

  std::optional<Outcome> FindOurFault(const agent::Ending& ending) const {
    try {
      const ReadReport reads = environment_.CheckReads(pid_namespace_, began_);
      if (reads.failure) Fail("{}", *reads.failure);
      if (!reads.has_layers) Fail("the dsecfsd that served the sandbox's layers has ended");
      if (ending.timed_out) {
        StoreTime::Of(began_, *sampled_, reads)
            .CheckTimeout(std::chrono::microseconds(ending.microseconds));
      }
      return std::nullopt;
    } catch (const Error& error) {
      return Outcome{kStatusOurFailure, error.what()};
    }
  }

  // Needs `mutex_`. Waits for more output, and returns false if there will be none.
  bool FetchOutput() {
    auto [output, errors] =
        agent_->Call(agent::Read{kOnlyJob, output_offset_, errors_offset_, /*paces=*/true});
    output_offset_ = output.end();
    errors_offset_ = errors.end();
    has_all_output_ = output.data.empty() && errors.data.empty();
    if (!output.data.empty()) unread_.push_back({false, std::move(output.data)});
    if (!errors.data.empty()) unread_.push_back({true, std::move(errors.data)});
    return !has_all_output_;
  }

  const EnvironmentMount& environment_;
  const uint64_t pid_namespace_;
  const int64_t began_ = UnixMilliseconds();
  const std::shared_ptr<SampledTime> sampled_ = std::make_shared<SampledTime>();
  std::optional<agent::ClientPoller> poller_;
  std::shared_ptr<agent::Client> agent_;

  std::mutex mutex_;  // Guards the four below.
  std::deque<Output> unread_;
  uint64_t output_offset_ = 0;
  uint64_t errors_offset_ = 0;
  bool has_all_output_ = false;

  Outcome outcome_;
  std::future<Outcome> ended_;
};

}  // namespace

Outcome RunInPlainContainer(
    MountOptions mount, const SystemSettings& system, const ForegroundOptions& options,
    const std::function<void(EnvironmentMount&, const Outcome&)>& afterwards) {
  CheckUlimitsOnThisMachine(system.ulimits);
  // Declared first, so that it is released after the container. It is mounted only later, because
  // it needs the container's user namespace.
  std::optional<EnvironmentMount> environment;
  auto [init, init_process] = StartContainerInit();

  mount.owners = init.owners();
  mount.attributes |= MOUNT_ATTR_NODEV;
  mount.user = fmt::format("the sandbox of process {}", getpid());
  mount.command = options.process.arguments;
  environment.emplace(mount);
  const ProcessSpec process = ResolveProcess(options.process, environment->defaults(),
                                             options.ChooseStreamLayout(), options.forward_input);
  init.BuildPlain([&](const Path& place) { environment->AttachAt(place); }, system);

  LocalCommand command(std::move(init.control), init_process, *environment, process,
                       options.timeout);
  Outcome outcome = RunInForeground(command, options);
  init_process.Wait();
  if (afterwards) afterwards(*environment, outcome);
  return outcome;
}

}  // namespace dsec
