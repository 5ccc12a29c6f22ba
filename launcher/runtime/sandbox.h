// One sandbox of the server, from its creation to its removal. Each change is recorded in the
// sandbox's trajectory log, from which a restarted server recovers the sandbox.
#pragma once

#include "launcher/runtime/command_table.h"

namespace dsec {

using Backends = std::map<std::string, Backend*>;

// Returns the load to reserve for a sandbox. Machines for single commands are reserved separately.
NodeLoad LoadOf(const SandboxSpec& spec, const Backend& backend);

// One attempt to move a sandbox to another node.
struct Move {
  std::string id;
  std::string node;
};

// The name of the log among the files that a move transfers.
constexpr const char* kMovingLog = "log";

// Safe for concurrent use. Call Remove() or Leave() before destroying a sandbox.
class Sandbox : public std::enable_shared_from_this<Sandbox> {
 public:
  // `machine` is null if the backend keeps no state.
  static std::shared_ptr<Sandbox> Create(NodeServices& services, Backend& backend, SandboxSpec spec,
                                         std::unique_ptr<Machine> machine, Cleanup promise,
                                         const CommandTable::Sessions& sessions);
  // Rebuilds a sandbox from its log. Returns null if it was removed, or was never fully created.
  static std::shared_ptr<Sandbox> Recover(NodeServices& services, const Backends& backends,
                                          const std::string& id);
  // Creates a paused sandbox from the files in `directory`, which BeginMove() wrote on another
  // node. The move is complete, and cannot be undone, once the log is in this node's log directory.
  static std::shared_ptr<Sandbox> Receive(NodeServices& services, const Backends& backends,
                                          const std::string& id, const Path& directory);
  Sandbox(NodeServices& services, const std::string& id)
      : services_(services), log_(services.logs, id), commands_(services, log_, spec_) {}

  // spec() has the network policy from the time of creation, and CurrentSpec() has the current one.
  const SandboxSpec& spec() const { return spec_; }
  SandboxSpec CurrentSpec() const;
  // Returns "running", "paused", "failed" or "removed".
  std::string state() const;
  Json Describe() const;
  const CommandTable& commands() const { return commands_; }
  CommandTable& commands() { return commands_; }
  TrajectoryLog& log() { return log_; }

  // Keeps the sandbox from expiring while the result lives. Throws kNotFound if it has been
  // removed.
  Cleanup Visit();
  // Throws kContent if the sandbox has broken its own machine, which explains a request's `error`.
  void BlameIfSelfInflicted(const Error& error) const;
  // Resumes the sandbox if it is paused.
  void ResumeIfPaused();
  // Resumes the sandbox if necessary, and returns its machine. Throws kConflict if the sandbox has
  // failed, or has no machine with an agent.
  std::shared_ptr<Machine> UseMachine();
  Console UseConsole();
  CommandTable::Started Run(CommandSpec command, bool paced);

  void Pause();
  void SetNetwork(const NetworkPolicy& policy);
  // Calls `use` while nothing else can change the machine. The machine may be paused or have
  // failed.
  void WithMachine(const std::function<void(Machine&)>& use);

  // Throws if a layer read has failed and no result has reported it yet, because the sandbox's
  // files may then be incomplete. The failure then counts as reported.
  void RequireNoFault(const Machine& machine);
  // Checks in the background for faults that occur while no command is ending.
  void CheckSoon();
  Clock::time_point next_check() const;

  // Writes the sandbox's files to `directory` for the target node. From now until CancelMove() or
  // Leave(), nothing can change the sandbox, even after a restart.
  void BeginMove(const Move& move, const Path& directory);
  std::optional<Move> move() const;
  void CancelMove(const std::string& reason);
  // Ends the sandbox on this node, in place of Remove(), once the target node has it.
  void Leave();

  // Drops the sandbox's key, when the fleet finds that a newer sandbox has the same key.
  void GiveUpKey(const std::string& reason);
  bool has_key() const;

  // Returns true if the time to live is over. The sandbox then refuses requests, and the caller
  // should remove it.
  bool Expire();
  void Remove(const std::string& reason);

 private:
  static constexpr Duration kCheckInterval = std::chrono::seconds(2);

  static Json EncodeRecoveryData(const SandboxSpec& spec, const Machine* machine);
  // Replays the log, and returns the machine's Record().
  std::string ReadLog(const Backends& backends);
  void Replay(const Json& record, TrajectoryLog::Place place, std::string& machine_record);
  void FollowCommands();
  void End(const char* type, const Json& record);
  // The caller of these two must hold `mutex_`.
  void RequireHere() const;
  void RequireNoMove() const;
  void LogNewFaults(const Machine& machine);
  void RecoverPauseState();
  void NoteResumed();
  void Watch();
  void NoteFailure(std::string reason) noexcept;
  std::shared_ptr<Machine> AwakeMachine();
  CommandTable::Assignment AssignMachine();
  void RequireMachine(bool working) const;

  NodeServices& services_;
  Backend* backend_ = nullptr;
  SandboxSpec spec_;
  TrajectoryLog log_;
  CommandTable commands_;

  // Held while the machine is being changed. Lock it before `mutex_`.
  std::mutex change_mutex_;
  std::optional<Cleanup> promise_;  // Held until the sandbox is removed.

  // Guards all members below. Changing `machine_` needs both mutexes.
  mutable std::mutex mutex_;
  std::shared_ptr<Machine> machine_;
  NetworkPolicy network_;
  bool paused_ = false;
  bool removed_ = false;
  bool gave_up_key_ = false;
  std::optional<Move> move_;  // Stays set after the sandbox has left.
  std::optional<std::string> failure_;
  bool self_inflicted_ = false;  // Whether the sandbox caused `failure_` itself.
  Clock::time_point next_check_ = Clock::now() + kCheckInterval;
  size_t active_requests_ = 0;
  Clock::time_point last_request_ = Clock::now();
};

}  // namespace dsec
