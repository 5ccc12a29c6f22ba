#pragma once

#include <memory>
#include <optional>

#include "launcher/agent/limit_watch.h"
#include "launcher/agent/output_log.h"
#include "launcher/agent/process_table.h"
#include "launcher/agent/session.h"

namespace dsec::agent {

// Time as the sandbox has it, which stands still during a pause.
using Moment = std::chrono::microseconds;

// A command or a task, from its start until it is forgotten. No call blocks.
class Job {
 public:
  // `session` is null for a job with a process of its own. One that cannot start has ended.
  Job(const Start& start, ProcessTable& processes, std::shared_ptr<Session> session, Moment now);
  ~Job();

  bool is_command() const { return task_ == kCommand; }
  bool ended() const { return ending_.has_value(); }
  Ending Result() const;

  OutputLog& output() { return streams_[0].log; }
  OutputLog& errors() { return streams_[1].log; }

  // Returns the offset that input_taken() reaches when the job has it all.
  uint64_t Write(const agent::Write& request);
  uint64_t input_taken() const { return input_received_ - input_.size(); }
  bool reads_input() const { return !ended() && (input_end_ || awaits_input_pipe_); }

  void Signal(int signal) const;
  void SignalFirstProcess(int signal) const;
  void Resize(WindowSize window) const;

  // Adds what it waits for, and returns when it needs Advance() even if none of that is ready.
  std::optional<Moment> Watch(std::vector<pollfd>& watched, Moment now) const;
  void Advance(Moment now);

 private:
  struct Stream {
    OutputLog log;
    Fd source;
  };

  bool IsSandboxsDoing(int error_number);
  void StartProcess(const Start& start);
  void StartInSession(const Start& start);
  void PassInput();
  bool Wants(const Stream& stream) const;
  void ReadOutput();
  // How long after its exit its output is still awaited.
  Moment PatienceWithOutput() const;
  void Finish(Ending ending, Moment now);

  ProcessTable& processes_;
  const uint8_t task_;
  const bool has_terminal_;
  const Moment began_;
  std::optional<Moment> deadline_;
  LimitWatch limits_;
  Moment next_look_{};

  std::shared_ptr<Session> session_;
  std::shared_ptr<Child> child_;  // Until it has ended.
  bool started_shell_ = false;
  uint64_t earlier_cpu_microseconds_ = 0;  // Of its session.
  Stream streams_[2];
  Fd hung_terminal_;

  Fd input_end_;
  bool awaits_input_pipe_ = false;
  std::string input_;  // What has not been passed on.
  uint64_t input_received_ = 0;
  const uint64_t first_input_;
  bool input_complete_;
  bool in_mid_line_ = false;

  bool timed_out_ = false;
  std::optional<Moment> exited_;
  size_t late_bytes_ = 0;
  std::optional<Ending> ending_;
};

}  // namespace dsec::agent
