#include "launcher/runtime/execution.h"

#include "launcher/agent/output_log.h"
#include "launcher/http/server.h"

namespace dsec {

Execution::Execution(std::shared_ptr<Machine> machine, StartedCommand started)
    : machine_(std::move(machine)),
      started_(std::move(started)),
      number_(started_.description.at("number").get<uint64_t>()) {}

Execution::Execution(Json result)
    : number_(result.at("number").get<uint64_t>()), result_(std::move(result)) {}

Execution::~Execution() {
  if (recorded_) BestEffort([this] { Tell(agent::Forget{}); });
}

void Execution::End(Json result, bool recorded) {
  const std::scoped_lock lock(mutex_);
  result_ = std::move(result);
  recorded_ = recorded;
  has_ended_.notify_all();
}

void Execution::Leave() {
  const std::scoped_lock lock(mutex_);
  left_ = true;
  has_ended_.notify_all();
}

bool Execution::ended() const {
  const std::scoped_lock lock(mutex_);
  return result_.has_value();
}

const Json& Execution::Await(std::optional<Duration> timeout,
                             const std::function<void()>& while_waiting) {
  const Clock::time_point deadline = timeout ? Clock::now() + *timeout : Clock::time_point::max();
  for (;; while_waiting()) {
    std::unique_lock lock(mutex_);
    has_ended_.wait_until(lock, std::min(deadline, Clock::now() + std::chrono::seconds(1)),
                          [this] { return result_ || left_; });
    if (left_) throw http::StatusError(502, "the sandbox has moved while the command ran");
    if (result_) return *result_;
    if (Clock::now() >= deadline) return started_.description;
  }
}

agent::Read::Reply Execution::Read(uint64_t output_offset, uint64_t errors_offset, bool paces,
                                   const std::function<void()>& while_waiting) {
  if (!machine_) {
    if (!kept_) kept_ = {OutputIn(*result_, "stdout"), OutputIn(*result_, "stderr")};
    return {agent::PieceFrom(kept_->first.head, kept_->first.tail, output_offset),
            agent::PieceFrom(kept_->second.head, kept_->second.tail, errors_offset)};
  }
  try {
    return machine_->agent()->Call(agent::Read{number_, output_offset, errors_offset, paces},
                                   while_waiting);
  } catch (const Error&) {
    // If the lost agent made the command fail, the result explains why. If the command had ended
    // well, the error stands, because this reader has missed the rest of the output.
    if (!machine_->agent()->lost() || Await({}, while_waiting).at("outcome") != "failure") throw;
    return {};
  }
}

bool Execution::Write(agent::Write request, const std::function<void()>& while_waiting) {
  request.job = number_;
  return !ended() && machine_->agent()->Call(request, while_waiting);
}

}  // namespace dsec
