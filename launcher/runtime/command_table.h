// The commands of one sandbox, each of which runs exactly once.
#pragma once

#include <condition_variable>
#include <deque>

#include "launcher/runtime/command_spec.h"
#include "launcher/runtime/execution.h"
#include "launcher/runtime/services.h"
#include "launcher/runtime/trajectory_log.h"

namespace dsec {

// A command is logged with a number before it is sent to the agent. The agent ignores a number that
// it already knows, and forgets a number only after the result is logged. So a restarted server can
// safely resend every command that has no result. Safe for concurrent use.
class CommandTable {
 public:
  // The machine on which a command runs.
  struct Assignment {
    std::shared_ptr<Machine> machine;
    // The node's reservation for the machine. Set only if the machine serves this command alone.
    std::optional<Cleanup> promise;
  };

  // The arguments must outlive the table. Commands read `sandbox` only while they start.
  CommandTable(NodeServices& services, TrajectoryLog& log, const SandboxSpec& sandbox)
      : services_(services), log_(log), sandbox_(sandbox) {}

  // After a restart, call Replay() with each record of the log. Then call Reattach() to resend the
  // commands that have no result. `find_machine` gets the record of the command's own machine, or
  // "" if the command runs on the sandbox's machine.
  void Replay(const Json& record, TrajectoryLog::Place place);
  void Reattach(const std::function<Assignment(const std::string&)>& find_machine);
  // Returns the request that tells an agent to outlive this server, and which results to keep.
  agent::Stay StayRequest() const;

  struct Started {
    std::shared_ptr<Execution> execution;
    bool is_new = false;
  };
  // Returns the earlier command with the same key if there is one. Otherwise it starts the command
  // on the machine that `find_machine` returns.
  Started Start(CommandSpec command, bool paced, const std::function<Assignment()>& find_machine);

  std::shared_ptr<Execution> Find(uint64_t number) const;
  // Returns the numbers of all commands, or only that of the command with `key`.
  std::vector<uint64_t> List(const std::optional<std::string>& key) const;

  PlatformFaults& faults() { return faults_; }

  // Maps the name of each open session to its user.
  using Sessions = std::map<std::string, std::string>;
  Sessions sessions() const;
  // Gives a fork the sessions of the sandbox that it was copied from.
  void InheritSessions(const Sessions& sessions);
  void CloseSession(const std::string& name);

  // Returns when the last command ended, or nothing while a command is running.
  std::optional<Clock::time_point> idle_since() const;
  // No command can start while the table is held, which it is during a move.
  void Hold(bool held);
  // Call this when a move is complete. The target node then records the unfinished commands'
  // results.
  void Leave();
  // Refuses new commands, kills the machines that serve single commands, and waits for all results.
  void Close();

 private:
  struct Entry {
    TrajectoryLog::Place request;
    std::optional<TrajectoryLog::Place> result;
    // Set until the result is in the log.
    std::shared_ptr<Execution> execution;
  };
  struct Keyed {
    uint64_t number = 0;
    Digest fingerprint;
  };
  struct Running {
    Assignment assignment;
    std::string session;
    Cleanup sampling;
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
  void Follow(StartedCommand command, const agent::Start& start, Assignment assignment);
  void Finish(const std::shared_ptr<Execution>& execution, agent::Response response);

  NodeServices& services_;
  TrajectoryLog& log_;
  const SandboxSpec& sandbox_;
  PlatformFaults faults_;

  mutable std::mutex mutex_;  // Guards all members below.
  std::vector<Entry> entries_;
  std::map<std::string, Keyed> keys_;
  std::map<uint64_t, Running> running_;
  std::map<std::string, Session> sessions_;
  Clock::time_point last_end_;
  // Unfinished commands up to this number lost their processes in a move.
  size_t last_abandoned_ = 0;
  bool held_ = false;
  bool left_ = false;
  bool closed_ = false;
  std::condition_variable one_ended_;
};

}  // namespace dsec
