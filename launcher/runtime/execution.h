#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "launcher/runtime/result.h"

namespace dsec {

// A command, as requests follow it. The agent keeps its output for as long as this object lives.
// Safe for concurrent use. Each `while_waiting` is called every second, and may throw to give up.
class Execution {
 public:
  Execution(std::shared_ptr<Machine> machine, StartedCommand started);
  // One that ended earlier.
  explicit Execution(Json result);
  ~Execution();

  uint64_t number() const { return number_; }
  const StartedCommand& started() const { return started_; }
  const Machine& machine() const { return *machine_; }

  // Unless it is `recorded`, the agent keeps it for the next server.
  void End(Json result, bool recorded);
  // It goes on elsewhere, so those who wait must ask again.
  void Leave();
  bool ended() const;
  // Its result, or its description if it still runs after `patience`.
  const Json& Await(std::optional<Duration> patience, const std::function<void()>& while_waiting);

  // The next output at or after those offsets, or none if there will be no more.
  agent::Read::Reply Read(uint64_t output_offset, uint64_t errors_offset, bool paces,
                          const std::function<void()>& while_waiting);
  // These do nothing once it has ended. Write() returns whether it still reads.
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
  // Of one that ended earlier, once it is asked for. Only one request has such an object.
  std::optional<std::pair<agent::KeptOutput, agent::KeptOutput>> kept_;

  mutable std::mutex mutex_;  // Guards the three below.
  std::optional<Json> result_;
  bool recorded_ = false;
  bool left_ = false;
  std::condition_variable has_ended_;
};

}  // namespace dsec
