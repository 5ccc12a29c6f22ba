#pragma once

#include "launcher/runtime/command_table.h"

namespace dsec {

using Backends = std::map<std::string, Backend*>;

// What a sandbox is promised, apart from the machines of single commands.
NodeLoad LoadOf(const SandboxSpec& spec, const Backend& backend);

// One attempt to take a sandbox to another node.
struct Move {
  std::string id;
  std::string node;
};

// Of the files that a move takes along.
constexpr const char* kMovingLog = "log";

// A sandbox's life, from its first record to its last. Safe for concurrent use. It must be removed
// before it is destroyed.
class Sandbox : public std::enable_shared_from_this<Sandbox> {
 public:
  // `machine` is null if the backend keeps no state.
  static std::shared_ptr<Sandbox> Create(NodeServices& services, Backend& backend, SandboxSpec spec,
                                         std::unique_ptr<Machine> machine, Cleanup promise,
                                         const CommandTable::Sessions& sessions);
  // From its log. Null if it had been removed, or was never whole.
  static std::shared_ptr<Sandbox> Recover(NodeServices& services, const Backends& backends,
                                          const std::string& id);
  // From what BeginMove() put in `directory` on another node. It is here for good, and paused, from
  // the moment that its log is on the shelf.
  static std::shared_ptr<Sandbox> Receive(NodeServices& services, const Backends& backends,
                                          const std::string& id, const Path& directory);
  Sandbox(NodeServices& services, const std::string& id)
      : services_(services), log_(services.logs, id), commands_(services, log_, spec_) {}

  // With the network that it was created with.
  const SandboxSpec& spec() const { return spec_; }
  SandboxSpec CurrentSpec() const;
  // "running", "paused" or "failed", or "removed".
  std::string state() const;
  Json Describe() const;
  const CommandTable& commands() const { return commands_; }
  CommandTable& commands() { return commands_; }
  TrajectoryLog& log() { return log_; }

  // Its time to live waits while the result lives. Throws kNotFound if it has been removed.
  Cleanup Visit();
  // Resumes it if it is paused.
  void Wake();
  // Its machine, awake. It is a conflict if it has none with an agent, or has failed.
  std::shared_ptr<Machine> UseMachine();
  Console UseConsole();
  CommandTable::Started Run(CommandSpec command, bool paced);

  void Pause();
  void SetNetwork(const NetworkPolicy& policy);
  // While `use` runs, nothing else changes the machine, which may be paused or have failed.
  void WithMachine(const std::function<void(Machine&)>& use);

  // Throws if a read has failed for it that no result has reported, since its files may lack
  // something then. That counts as the report.
  void RequireNoFault(const Machine& machine);
  // Finds out, in the background, what has gone wrong for it while no command asks.
  void CheckSoon();
  Clock::time_point next_check() const;

  // Nothing changes it from here until CancelMove() or Leave(), also across a restart.
  void BeginMove(const Move& move, const Path& directory);
  std::optional<Move> move() const;
  void CancelMove(const std::string& reason);
  // In place of Remove(), once the other node has it.
  void Leave();

  // For when a fleet finds that a newer sandbox has the same key.
  void GiveUpKey(const std::string& reason);
  bool has_key() const;

  // If its time to live is over, it takes no more requests, and should be removed.
  bool Expire();
  void Remove(const std::string& reason);

 private:
  static constexpr Duration kCheckInterval = std::chrono::seconds(2);

  static Json Internals(const SandboxSpec& spec, const Machine* machine);
  // Returns the record of its machine.
  std::string ReadLog(const Backends& backends);
  void Replay(const Json& record, TrajectoryLog::Place place, std::string& machine_record);
  void FollowCommands();
  void End(const char* type, const Json& record);
  // Both need `mutex_`.
  void RequireHere() const;
  void RequireNoMove() const;
  void LookForFaults(const Machine& machine);
  void SettlePause();
  void NoteResumed();
  void Watch();
  void NoteFailure(std::string reason) noexcept;
  std::shared_ptr<Machine> AwakeMachine();
  CommandTable::Seat TakeSeat();
  void RequireMachine(bool working) const;

  NodeServices& services_;
  Backend* backend_ = nullptr;
  SandboxSpec spec_;
  TrajectoryLog log_;
  CommandTable commands_;

  // Held while the machine is changed, and taken before `mutex_`.
  std::mutex turn_;
  std::optional<Cleanup> promise_;  // Until it has been removed.

  mutable std::mutex mutex_;  // Guards all below. Changing `machine_` takes both.
  std::shared_ptr<Machine> machine_;
  NetworkPolicy network_;
  bool paused_ = false;
  bool removed_ = false;
  bool gave_up_key_ = false;
  std::optional<Move> move_;  // It stays once the sandbox has left.
  std::optional<std::string> failure_;
  Clock::time_point next_check_ = Clock::now() + kCheckInterval;
  size_t visitors_ = 0;
  Clock::time_point last_visit_ = Clock::now();
};

}  // namespace dsec
