#pragma once

#include <memory>
#include <optional>
#include <string>

#include "launcher/agent/nursery.h"

namespace dsec::agent {

// A lasting shell that runs one script at a time, each on streams of its own. If the shell ends,
// the next script gets a new one, with the directory and exported variables that it last reported.
// No call blocks.
class Session {
 public:
  // The shell, its user and its first directory and variables are those of `first`.
  Session(Nursery& nursery, const Start& first);
  ~Session() { Kill(); }

  struct Turn {
    std::shared_ptr<Child> shell;
    Fd output;
    Fd errors;
  };
  Turn Begin(const Start& start);
  // Empty until the shell has opened its end.
  Fd OpenInput() const;
  // The script's, once the shell has lived to tell.
  const std::optional<int>& reported_status() const { return reported_status_; }
  void End(bool killed);
  bool busy() const { return !turn_.empty(); }

  // Ends the shell and all that it started.
  void Kill() const;

  void Watch(std::vector<pollfd>& watched) const;
  void Advance();

 private:
  void StartShell();
  std::string MakeFifo(const std::string& stream) const;
  void ReadReport();

  Nursery& nursery_;
  Start shell_start_;
  std::string restore_;  // A script that brings a new shell to the last state.

  std::shared_ptr<Child> shell_;
  Fd orders_;
  std::string unsent_;
  Fd reports_;
  std::string heard_;

  std::string turn_;  // A random name for the script that runs, or empty.
  std::optional<int> reported_status_;
};

}  // namespace dsec::agent
