// Runs a file transfer or a port connection in a sandbox, from the node's side.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "launcher/agent/client.h"

namespace dsec::agent {

// The node's handle on a job that is not a command, such as a file transfer. Destroying it ends the
// job. One thread may read while another writes.
class RunningTask {
 public:
  // `while_waiting` is as for Client::Call().
  RunningTask(std::shared_ptr<Client> link, Start start,
              std::function<void()> while_waiting = nullptr);
  RunningTask(const RunningTask&) = delete;
  RunningTask& operator=(const RunningTask&) = delete;
  ~RunningTask() { Cancel(); }

  // Sends input. Returns whether the task still reads its input.
  bool Write(std::string_view data, bool last = false);
  // Returns the next part of the output, or an empty string at its end.
  std::string Read();
  // Waits for the task to end, and returns its error if it failed.
  std::optional<Error> Finish();
  // Ends the task, which makes the calls above throw.
  void Cancel() noexcept;

 private:
  const std::shared_ptr<Client> link_;
  const std::function<void()> while_waiting_;
  const uint64_t id_;
  uint64_t offset_ = 0;
};

}  // namespace dsec::agent
