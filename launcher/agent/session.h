// Sessions, which let commands share a shell and its state.
#pragma once

#include "launcher/agent/output_log.h"
#include "launcher/agent/process_table.h"

namespace dsec::agent {

// A long-lived shell that runs one script at a time, as if the scripts were typed into it.
//
// If the shell ends, the next script gets a new one, with the working directory and exported
// variables that the old one last reported. Processes that earlier scripts left running continue
// until the session is destroyed. No call blocks.
class Session {
 public:
  // `first` chooses the shell, its user, and its initial directory and variables.
  Session(ProcessTable& processes, const Start& first);
  ~Session() { Kill(); }

  struct Turn {
    std::shared_ptr<Child> shell;
    bool started_shell = false;
    // The shell's stdout and stderr, which the caller reads until End(). `unread` holds what was
    // written to them since the last script ended.
    Fd streams[2];
    std::string unread[2];
  };
  Turn Begin(const Start& start);
  // Opens the script's input FIFO. The result is empty until the shell has opened its own end.
  Fd OpenInput() const;
  // The script's exit status, once the shell has reported it. A shell that dies reports none.
  const std::optional<int>& reported_status() const { return reported_status_; }
  // Finishes the current script. The next script sees `status` as $?.
  void End(int status, bool killed);

  bool busy() const { return !turn_.empty(); }
  // Kills the session's shells and all their descendants.
  void Kill() const;

  void Watch(std::vector<pollfd>& watched) const;
  void Advance();

 private:
  struct Stream {
    Pipe pipe;
    std::optional<OutputLog> unread;
  };

  void StartShell();
  std::string MakeInput() const;
  void ReadReport();

  ProcessTable& processes_;
  Start shell_start_;
  std::string restore_;  // The order that restores the last reported state in a new shell.
  int last_status_ = 0;
  Stream streams_[2];
  // The last of these shells takes orders, unless `control_` is closed.
  std::vector<std::shared_ptr<Child>> shells_;
  Fd control_;  // The socket for sending orders and receiving reports.
  std::string unsent_;
  std::string heard_;
  std::string turn_;  // A random name for the running script, or empty if none runs.
  std::optional<int> reported_status_;
};

}  // namespace dsec::agent
