// Runs one command or task in the agent, with its input, output and timeout.
#pragma once

#include <memory>
#include <optional>

#include "launcher/agent/limit_watch.h"
#include "launcher/agent/output_log.h"
#include "launcher/agent/process_table.h"
#include "launcher/agent/session.h"

namespace dsec::agent {

// A time on the sandbox's own clock, which stands still while the sandbox is paused.
using Moment = std::chrono::microseconds;

// A job, from its start until the node tells the agent to forget it. No call blocks.
class Job {
 public:
  // `session` is null for a job that gets a process of its own. If the job cannot start, it ends at
  // once, and Result() has the reason.
  Job(const Start& start, ProcessTable& processes, std::shared_ptr<Session> session, Moment now);
  ~Job();

  bool is_command() const { return task_ == kCommand; }
  bool ended() const { return ending_.has_value(); }
  Ending Result() const;

  OutputLog& output() { return streams_[0].log; }
  OutputLog& errors() { return streams_[1].log; }

  // Queues input. Returns the value that input_taken() will have once the job has taken all of it.
  uint64_t Write(const agent::Write& request);
  uint64_t input_taken() const { return input_received_ - input_.size(); }
  bool reads_input() const { return !ended() && (input_end_ || awaits_input_pipe_); }

  void Extend(const agent::Extend& request);
  bool IsOverdue(Moment now) const { return deadline_ && now >= *deadline_; }

  void Signal(int signal) const;
  void SignalFirstProcess(int signal) const;
  void Resize(WindowSize window) const;

  // Adds the job's descriptors to `watched`. Returns the time at which to call Advance() even if
  // none of them becomes ready.
  std::optional<Moment> Watch(std::vector<pollfd>& watched, Moment now) const;
  void Advance(Moment now);

 private:
  struct Stream {
    OutputLog log;
    Fd source;
  };

  bool IsCausedBySandbox(int error_number);
  void StartProcess(const Start& start);
  void StartInSession(const Start& start);
  void PassInput();
  bool Wants(const Stream& stream) const;
  void ReadOutput();
  // How long to keep waiting for output after the process has exited.
  Moment LateOutputWait() const;
  void Finish(Ending ending, Moment now);

  ProcessTable& processes_;
  const uint8_t task_;
  const bool has_terminal_;
  const Moment began_;
  std::optional<Moment> deadline_;
  Moment extension_{};  // The part of `deadline_` that the node has added.
  Moment grace_{};      // How long an overdue job waits for the node to add more.
  LimitWatch limits_;
  Moment next_sample_{};

  std::shared_ptr<Session> session_;
  std::shared_ptr<Child> child_;  // Null once the job has ended.
  bool started_shell_ = false;
  uint64_t earlier_cpu_microseconds_ = 0;  // What its session had used before it began.
  Stream streams_[2];
  Fd hung_terminal_;

  Fd input_end_;
  bool awaits_input_pipe_ = false;
  std::string input_;  // Input that the process has not yet taken.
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
