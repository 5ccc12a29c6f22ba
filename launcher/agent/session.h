#pragma once

#include "launcher/agent/output_log.h"
#include "launcher/agent/process_table.h"

namespace dsec::agent {

// A lasting shell that runs one script at a time, as if they were typed into it. If the shell ends,
// the next script gets a new one, with the directory and exported variables that it last reported.
// What earlier scripts left running goes on until the session is destroyed. No call blocks.
class Session {
 public:
  // The shell, its user and its first directory and variables are those of `first`.
  Session(ProcessTable& processes, const Start& first);
  ~Session() { Kill(); }

  struct Turn {
    std::shared_ptr<Child> shell;
    bool started_shell = false;
    // Its output and errors, which are the caller's to read until End(), and what was written to
    // them since the last script.
    Fd streams[2];
    std::string unread[2];
  };
  Turn Begin(const Start& start);
  // Empty until the shell has opened its end.
  Fd OpenInput() const;
  // The script's, once the shell has lived to tell.
  const std::optional<int>& reported_status() const { return reported_status_; }
  // `status` is the next script's $?.
  void End(int status, bool killed);

  bool busy() const { return !turn_.empty(); }
  // Ends its shells and all that they started.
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
  std::string restore_;  // An order that brings a new shell to the last state.
  int last_status_ = 0;
  Stream streams_[2];
  // The last takes orders, unless `control_` is closed.
  std::vector<std::shared_ptr<Child>> shells_;
  Fd control_;  // Orders go in, and reports come out.
  std::string unsent_;
  std::string heard_;
  std::string turn_;  // A random name for the script that runs, or empty.
  std::optional<int> reported_status_;
};

}  // namespace dsec::agent
