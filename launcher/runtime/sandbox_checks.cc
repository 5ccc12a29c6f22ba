// The parts of Sandbox that look for the node's faults between commands.
#include "base/notice.h"
#include "launcher/runtime/sandbox.h"

namespace dsec {

void Sandbox::LogNewFaults(const Machine& machine) {
  const std::optional<std::string> fault = commands_.faults().Poll(machine);
  if (!fault) return;
  Warn(fmt::format("in sandbox {}, {}", spec_.id, *fault));
  log_.Append("fault", {{"reason", services_.redactor(*fault)}});
}

void Sandbox::RequireNoFault(const Machine& machine) {
  // Allow the user to save what is left of a sandbox that has failed.
  if (machine.agent()->lost()) return;
  const ReadReport reads = commands_.faults().Settle(machine, UnixMilliseconds());
  if (reads.failure) Fail("the sandbox's files may be incomplete, since {}", *reads.failure);
}

void Sandbox::BlameIfSelfInflicted(const Error& error) const {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Machine> machine = machine_;
  lock.unlock();
  if (!machine || !machine->agent()->lost()) return;
  const Diagnosis diagnosis = machine->Diagnose();
  if (diagnosis.self_inflicted) Fail(ErrorKind::kContent, "{}", diagnosis.Explain(error.what()));
}

Clock::time_point Sandbox::next_check() const {
  const std::scoped_lock lock(mutex_);
  return machine_ && !paused_ && !failure_ ? next_check_ : Clock::time_point::max();
}

void Sandbox::CheckSoon() {
  std::unique_lock lock(mutex_);
  next_check_ = Clock::time_point::max();
  lock.unlock();
  services_.workers.Run([self = shared_from_this()] {
    std::shared_ptr<Machine> machine;
    // Skip a machine that is being changed. Release the mutex before checking, so that a check
    // which hangs cannot block the sandbox's removal.
    if (const std::unique_lock changing(self->change_mutex_, std::try_to_lock); changing)
      machine = self->machine_;
    if (machine) BestEffort([&] { self->LogNewFaults(*machine); });
    const std::scoped_lock relock(self->mutex_);
    self->next_check_ = Clock::now() + kCheckInterval;
  });
}

}  // namespace dsec
