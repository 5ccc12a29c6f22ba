// One command, as seen by the API requests that wait for it, read its output or write its input.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "launcher/runtime/result.h"

namespace dsec {

// The agent keeps the command's output for as long as this object lives. Safe for concurrent use.
// The `while_waiting` arguments are called every second, and may throw to give up.
class Execution {
 public:
  Execution(std::shared_ptr<Machine> machine, StartedCommand started);
  // Wraps the logged result of a command that has already ended.
  explicit Execution(Json result);
  ~Execution();

  uint64_t number() const { return number_; }
  const StartedCommand& started() const { return started_; }
  const Machine& machine() const { return *machine_; }

  // Sets the result. If it was not `recorded` in the log, the agent keeps it for the next server.
  void End(Json result, bool recorded);
  // Tells waiting requests that the sandbox has moved to another node, so they must be retried.
  void Leave();
  bool ended() const;
  // Returns the result, or the command's description if it is still running after `timeout`.
  const Json& Await(std::optional<Duration> timeout, const std::function<void()>& while_waiting);

  // Returns the next output at or after the offsets. An empty reply means that no more will come.
  agent::Read::Reply Read(uint64_t output_offset, uint64_t errors_offset, bool paces,
                          const std::function<void()>& while_waiting);
  // Write() and Tell() have no effect once the command has ended. Write() returns whether the
  // command still reads its input.
  bool Write(agent::Write request, const std::function<void()>& while_waiting);
  template <typename Message>
  void Tell(Message message) {
    message.job = number_;
    if (machine_) machine_->agent()->Tell(message);
  }

 private:
  const std::shared_ptr<Machine> machine_;
  const StartedCommand started_;
  const uint64_t number_;
  // The output of a command that had already ended, decoded on first use. It needs no lock, because
  // such an object belongs to a single request.
  std::optional<std::pair<agent::KeptOutput, agent::KeptOutput>> kept_;

  mutable std::mutex mutex_;  // Guards the three members below.
  std::optional<Json> result_;
  bool recorded_ = false;
  bool left_ = false;
  std::condition_variable has_ended_;
};

}  // namespace dsec
