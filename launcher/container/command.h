// The process that a container's init starts.
#pragma once

#include <sys/types.h>

#include <vector>

#include "base/fd.h"
#include "launcher/agent/accounts.h"
#include "launcher/agent/process_spec.h"
#include "launcher/agent/ulimits.h"

namespace dsec {

// For use inside the container, as its root.
class PreparedCommand {
 public:
  // Looks the user up, enters the working directory, and makes the streams. They are new pipes or
  // a new terminal, so the command holds nothing of the host's, and /dev/stdout opens for anyone.
  PreparedCommand(ProcessSpec process, Ulimits ulimits);

  // The other ends of the streams, in the order of InitMessage::kReady.
  std::vector<int> outer_ends() const;

  // Starts it in a session of its own, and leaves the caller with Docker's capabilities. If it
  // cannot be executed, it says why on `control` and exits with 125, 126 or 127.
  pid_t Start(int control);
  // Once it has ended: returns when nothing that it started can write to its output, or soon.
  void AwaitLateOutput() const;

 private:
  void MakePipes();
  void MakeTerminal();
  void TakeStreamsAndUser() const;

  ProcessSpec process_;
  Ulimits ulimits_;
  Account account_;
  Fd streams_[3];
  std::vector<Fd> outer_ends_;
  std::vector<Fd> outputs_;  // Pipes, as O_PATH.
};

}  // namespace dsec
