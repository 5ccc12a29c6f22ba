#pragma once

#include <functional>
#include <memory>
#include <string>

#include "launcher/agent/client.h"

namespace dsec::agent {

// A job that is not a command, as the node sees it: a stream in and a stream out. It ends with this
// object. One thread may read while another writes.
class RunningTask {
 public:
  // `while_waiting` is as for Client::Call().
  RunningTask(std::shared_ptr<Client> link, Start start,
              std::function<void()> while_waiting = nullptr);
  RunningTask(const RunningTask&) = delete;
  RunningTask& operator=(const RunningTask&) = delete;
  ~RunningTask() { Cancel(); }

  // Returns whether it still reads.
  bool Write(std::string_view data, bool last = false);
  // The next part of its output, or nothing at its end.
  std::string Read();
  // Waits for its end, and returns why it failed, if it did.
  std::optional<Error> Finish();
  // Makes the calls above throw.
  void Cancel() noexcept;

 private:
  const std::shared_ptr<Client> link_;
  const std::function<void()> while_waiting_;
  const uint64_t id_;
  uint64_t offset_ = 0;
};

}  // namespace dsec::agent
