#pragma once

#include <condition_variable>
#include <deque>

#include "launcher/runtime/command_spec.h"
#include "launcher/runtime/execution.h"
#include "launcher/runtime/services.h"
#include "launcher/runtime/trajectory_log.h"

namespace dsec {

// One sandbox's commands, each run once. A command is logged before its agent hears of it, and the
// agent ignores a number that it knows, and forgets none before its result is logged. So a server
// that starts again can send every open command again. Safe for concurrent use.
class CommandTable {
 public:
  // Where a command runs.
  struct Seat {
    std::shared_ptr<Machine> machine;
    // Set if the machine is for this command alone.
    std::optional<Cleanup> promise;
  };

  // All three must outlive it. Its commands use `sandbox` only while they start.
  CommandTable(NodeServices& services, TrajectoryLog& log, const SandboxSpec& sandbox)
      : services_(services), log_(log), sandbox_(sandbox) {}

  // After a restart: takes each record of the log, and then follows the open commands. `find_seat`
  // gets the record of a command's own machine, if it has one.
  void Replay(const Json& record, TrajectoryLog::Place place);
  void Reattach(const std::function<Seat(const std::string&)>& find_seat);
  // Tells an agent to outlive this server, and which results it may drop.
  agent::Stay WhatToKeep() const;

  struct Started {
    std::shared_ptr<Execution> execution;
    bool is_new = false;
  };
  // Returns the command that has the key, or else starts one on what `find_seat` gives.
  Started Start(CommandSpec command, bool paced, const std::function<Seat()>& find_seat);

  std::shared_ptr<Execution> Find(uint64_t number) const;
  // All, or the one with `key`.
  std::vector<uint64_t> List(const std::optional<std::string>& key) const;

  PlatformFaults& faults() { return faults_; }

  // The user of each session that is open, by its name.
  using Sessions = std::map<std::string, std::string>;
  Sessions sessions() const;
  // For a fork, with its original's.
  void InheritSessions(const Sessions& sessions);
  void CloseSession(const std::string& name);

  // When the last one ended, or nothing while any runs.
  std::optional<Clock::time_point> idle_since() const;
  // While its sandbox moves, none starts.
  void Hold(bool held);
  // The move is done. How the open ones end is for the other node to say.
  void Leave();
  // Takes no more, kills the machines of single commands, and waits for every result.
  void Close();

 private:
  struct Entry {
    TrajectoryLog::Place request;
    std::optional<TrajectoryLog::Place> result;
    // While its result is not in the log.
    std::shared_ptr<Execution> execution;
  };
  struct Keyed {
    uint64_t number = 0;
    Digest fingerprint;
  };
  struct Running {
    Seat seat;
    std::string session;
  };

  struct Session {
    std::string user;
    uint64_t first_command = 0;
  };

  void JoinSession(agent::Start& start, bool names_user) const;
  std::optional<uint64_t> FindKey(const std::optional<std::string>& key,
                                  const Digest& fingerprint) const;
  void CheckRoom(const std::string& session) const;
  void Abandon(const StartedCommand& command, const Machine& machine);
  void Follow(StartedCommand command, const agent::Start& start, Seat seat);
  void Finish(const std::shared_ptr<Execution>& execution, agent::Response response);

  NodeServices& services_;
  TrajectoryLog& log_;
  const SandboxSpec& sandbox_;
  PlatformFaults faults_;

  mutable std::mutex mutex_;  // Guards all below.
  std::vector<Entry> entries_;
  std::map<std::string, Keyed> keys_;
  std::map<uint64_t, Running> running_;
  std::map<std::string, Session> sessions_;
  Clock::time_point last_end_;
  // Up to this number, commands lost their processes in a move.
  size_t last_abandoned_ = 0;
  bool held_ = false;
  bool left_ = false;
  bool closed_ = false;
  std::condition_variable one_ended_;
};

}  // namespace dsec
