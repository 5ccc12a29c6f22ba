#include "launcher/runtime/sandbox.h"

#include "base/notice.h"
#include "base/text.h"

namespace dsec {
namespace {

// What a later server needs, besides the description, to recover a sandbox without asking a store.
struct RecoveryData {
  static constexpr ObjectType kType{"sb", "record of a sandbox"};
  PinnedEnvironment environment;
  std::string machine;
  static void Fields(auto& self, auto& visit) { visit(self.environment, self.machine); }
};

Json RecordWith(const char* name, Json value) {
  Json record;
  record[name] = std::move(value);
  return record;
}

}  // namespace

NodeLoad LoadOf(const SandboxSpec& spec, const Backend& backend) {
  return {1, backend.keeps_state() ? spec.machine.limits.memory_bytes : 0};
}

std::shared_ptr<Sandbox> Sandbox::Create(NodeServices& services, Backend& backend, SandboxSpec spec,
                                         std::unique_ptr<Machine> machine, Cleanup promise,
                                         const CommandTable::Sessions& sessions) {
  auto sandbox = std::make_shared<Sandbox>(services, spec.id);
  sandbox->backend_ = &backend;
  sandbox->network_ = spec.machine.network;
  sandbox->spec_ = std::move(spec);
  sandbox->promise_ = std::move(promise);
  if (machine) machine->agent()->Tell(agent::Stay{});
  sandbox->machine_ = std::move(machine);
  Json record = RecordWith("sandbox", sandbox->Describe());
  record["format"] = TrajectoryLog::kFormat;
  record["internal"] = EncodeRecoveryData(sandbox->spec_, sandbox->machine_.get());
  if (!sessions.empty()) record["sessions"] = sessions;
  sandbox->commands_.InheritSessions(sessions);
  sandbox->log_.Append("created", record);
  sandbox->Watch();
  return sandbox;
}

Json Sandbox::EncodeRecoveryData(const SandboxSpec& spec, const Machine* machine) {
  return ToHex(EncodeSealed(
      RecoveryData{spec.machine.environment, machine != nullptr ? machine->Record() : ""}));
}

void Sandbox::Replay(const Json& record, TrajectoryLog::Place place, std::string& machine_record) {
  const Json& type = record.at("type");
  // Both nodes log "moved", but only the target node's record says how to find the machine.
  const bool arrived = type == "moved" && record.contains("internal");
  if (type == "created") {
    spec_ = ReadDescription(record.at("sandbox"));
    network_ = spec_.machine.network;
  }
  if (type == "created" || arrived) {
    auto internal = DecodeSealed<RecoveryData>(FromHex(record.value("internal", "")).value_or(""));
    spec_.machine.environment = std::move(internal.environment);
    machine_record = std::move(internal.machine);
  }
  if (type == "network") network_ = ReadDescription(record.at("sandbox")).machine.network;
  if (type == "paused" || type == "resumed") paused_ = type == "paused";
  if (type == "failed") {
    failure_ = record.at("reason");
    self_inflicted_ = record.value("self_inflicted", false);
  }
  if (type == "unkeyed") gave_up_key_ = true;
  if (type == "moving") move_ = Move{record.at("move"), record.at("node")};
  if (type == "stayed" || arrived) move_.reset();
  if (type == "removed" || (type == "moved" && !arrived)) removed_ = true;
  commands_.Replay(record, place);
}

std::string Sandbox::ReadLog(const Backends& backends) {
  std::string machine_record;
  log_.Replay([&](const Json& record, TrajectoryLog::Place place) {
    Replay(record, place, machine_record);
  });
  if (removed_ || spec_.id.empty()) return "";
  if (!backends.contains(spec_.backend))
    Fail("this DSec has no backend {}; upgrade it", spec_.backend);
  backend_ = backends.at(spec_.backend);
  return machine_record;
}

std::shared_ptr<Sandbox> Sandbox::Recover(NodeServices& services, const Backends& backends,
                                          const std::string& id) {
  auto sandbox = std::make_shared<Sandbox>(services, id);
  const std::string machine_record = sandbox->ReadLog(backends);
  if (sandbox->backend_ == nullptr) {
    sandbox->log_.Shutdown();
    return nullptr;
  }
  const SandboxSpec spec = sandbox->CurrentSpec();
  Backend& backend = *sandbox->backend_;
  sandbox->promise_ = services.ReserveUnchecked(spec.project, LoadOf(spec, backend));
  if (backend.keeps_state()) {
    sandbox->machine_ = backend.Adopt(machine_record, spec.machine);
    sandbox->RecoverPauseState();
    sandbox->machine_->agent()->Tell(sandbox->commands_.StayRequest());
  }
  sandbox->FollowCommands();
  return sandbox;
}

void Sandbox::FollowCommands() {
  commands_.Hold(move_.has_value());
  commands_.Reattach([&](const std::string& own) -> CommandTable::Assignment {
    if (own.empty()) return {machine_};
    return {backend_->Adopt(own, CurrentSpec().machine),
            services_.ReserveUnchecked(spec_.project, {0, spec_.machine.limits.memory_bytes})};
  });
  Watch();
}

// Makes the machine's state match the log. The previous server may have died during a pause, a
// commit or a fork, and left the machine frozen.
void Sandbox::RecoverPauseState() {
  const bool asked_for = std::exchange(paused_, machine_->paused());
  if (!paused_) machine_->agent()->Tell(agent::SetPaused{false});
  if (paused_ && !asked_for) paused_ = !BestEffort([this] { machine_->Resume(); });
}

void Sandbox::Watch() {
  if (!machine_) return;
  if (machine_->agent()->lost()) {
    return machine_->agent()->OnLost([this](const std::string& reason) { NoteFailure(reason); });
  }
  machine_->agent()->OnLost(
      [&workers = services_.workers, weak = weak_from_this()](const std::string& reason) {
        workers.Run([weak, reason] {
          if (const auto sandbox = weak.lock()) sandbox->NoteFailure(reason);
        });
      });
}

void Sandbox::NoteFailure(std::string reason) noexcept {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Machine> machine = machine_;
  lock.unlock();
  Diagnosis diagnosis;
  if (machine) BestEffort([&] { diagnosis = machine->Diagnose(); });
  reason = diagnosis.Explain(reason);
  lock.lock();
  if (removed_ || failure_) return;
  failure_ = services_.redactor(reason);
  self_inflicted_ = diagnosis.self_inflicted;
  paused_ = false;
  BestEffort([&] {
    services_.metrics.CountFailedSandbox(spec_.backend);
    Warn(fmt::format("sandbox {} failed: {}", spec_.id, reason));
    log_.Append("failed", {{"reason", *failure_}, {"self_inflicted", self_inflicted_}});
  });
}

SandboxSpec Sandbox::CurrentSpec() const {
  SandboxSpec spec = spec_;
  const std::scoped_lock lock(mutex_);
  spec.machine.network = network_;
  return spec;
}

std::string Sandbox::state() const {
  const std::scoped_lock lock(mutex_);
  if (removed_) return "removed";
  if (failure_) return "failed";
  return paused_ ? "paused" : "running";
}

Json Sandbox::Describe() const {
  Json description = dsec::Describe(CurrentSpec());
  const std::scoped_lock lock(mutex_);
  description["state"] = paused_ ? "paused" : "running";
  if (failure_) description["state"] = "failed";
  if (gave_up_key_) description.erase("key");
  if (!services_.node_in_fleet.empty()) description["node"] = services_.node_in_fleet;
  PutIfSet(description, "message", failure_);
  if (machine_) PutIfSet(description, "accelerator", machine_->accelerator());
  return description;
}

void Sandbox::RequireHere() const {
  if (!removed_) return;
  if (move_) throw http::StatusError(502, fmt::format("sandbox {} has just moved", spec_.id));
  Fail(ErrorKind::kNotFound, "sandbox {} has been removed", spec_.id);
}

Cleanup Sandbox::Visit() {
  const std::scoped_lock lock(mutex_);
  RequireHere();
  ++active_requests_;
  return Cleanup([self = shared_from_this()] {
    const std::scoped_lock leaving(self->mutex_);
    --self->active_requests_;
    self->last_request_ = Clock::now();
  });
}

void Sandbox::RequireMachine(bool working) const {
  const std::scoped_lock lock(mutex_);
  RequireHere();
  RequireNoMove();
  if (!machine_) {
    FailConflict(
        "the {} backend keeps nothing between commands; give the command its files, or use a "
        "container",
        spec_.backend);
  }
  if (working && failure_) {
    Fail(self_inflicted_ ? ErrorKind::kContent : ErrorKind::kConflict, "sandbox {} has failed: {}",
         spec_.id, *failure_);
  }
}

void Sandbox::ResumeIfPaused() {
  if (state() != "paused") return;
  const std::scoped_lock changing(change_mutex_);
  if (state() != "paused") return;
  RequireMachine(/*working=*/false);
  commands_.faults().SkipToNow();
  machine_->Resume();
  NoteResumed();
}

void Sandbox::NoteResumed() {
  const std::scoped_lock lock(mutex_);
  paused_ = false;
  last_request_ = Clock::now();
  log_.Append("resumed");
}

std::shared_ptr<Machine> Sandbox::UseMachine() {
  if (spec_.machine.disk_image) {
    FailConflict("sandbox {} booted a disk image, and has no agent; use its console", spec_.id);
  }
  return AwakeMachine();
}

Console Sandbox::UseConsole() {
  const std::optional<Console> console = AwakeMachine()->console();
  if (!console) FailConflict("sandbox {} has no console; only a running VM has one", spec_.id);
  return *console;
}

std::shared_ptr<Machine> Sandbox::AwakeMachine() {
  ResumeIfPaused();
  std::unique_lock lock(mutex_);
  std::shared_ptr<Machine> machine = machine_;
  lock.unlock();
  RequireMachine(/*working=*/true);
  return machine;
}

CommandTable::Assignment Sandbox::AssignMachine() {
  if (backend_->keeps_state()) return {UseMachine()};
  Cleanup promise = services_.Promise(spec_.project, {0, spec_.machine.limits.memory_bytes});
  CommandTable::Assignment assignment{backend_->Create(CurrentSpec().machine), std::move(promise)};
  assignment.machine->agent()->Tell(agent::Stay{});
  return assignment;
}

CommandTable::Started Sandbox::Run(CommandSpec command, bool paced) {
  if (command.session && !backend_->keeps_state()) RequireMachine(/*working=*/true);
  CommandTable::Started started =
      commands_.Start(std::move(command), paced, [this] { return AssignMachine(); });
  ResumeIfPaused();
  return started;
}

void Sandbox::Pause() {
  const std::scoped_lock changing(change_mutex_);
  RequireMachine(/*working=*/true);
  const auto set_paused = [this](bool paused) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(paused_, paused);
  };
  // Set the flag first, so that a request which arrives meanwhile waits and then resumes the
  // sandbox.
  if (set_paused(true)) return;
  Cleanup undo([&] { set_paused(false); });
  machine_->Pause();
  undo.Cancel();
  BestEffort([this] { LogNewFaults(*machine_); });
  log_.Append("paused");
}

void Sandbox::SetNetwork(const NetworkPolicy& policy) {
  const std::scoped_lock changing(change_mutex_);
  if (backend_->keeps_state() || move()) {
    RequireMachine(/*working=*/true);
    const Cleanup note([this] {
      if (state() == "paused" && !machine_->paused()) NoteResumed();
    });
    machine_->SetNetwork(policy);
  } else if (!commands_.idle_since()) {
    FailConflict("the network of a {} sandbox changes only between commands", spec_.backend);
  }
  if (const std::scoped_lock lock(mutex_); !removed_) network_ = policy;
  log_.Append("network", RecordWith("sandbox", Describe()));
}

void Sandbox::WithMachine(const std::function<void(Machine&)>& use) {
  const std::scoped_lock changing(change_mutex_);
  RequireMachine(/*working=*/false);
  use(*machine_);
}

void Sandbox::GiveUpKey(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  log_.Append("unkeyed", RecordWith("reason", reason));
  gave_up_key_ = true;
}

bool Sandbox::has_key() const {
  const std::scoped_lock lock(mutex_);
  return spec_.key && !gave_up_key_ && !removed_;
}

bool Sandbox::Expire() {
  const std::optional<Clock::time_point> idle_since =
      spec_.ttl ? commands_.idle_since() : std::nullopt;
  if (!spec_.ttl || !idle_since) return false;
  const std::scoped_lock lock(mutex_);
  if (removed_ || paused_ || move_ || active_requests_ > 0) return false;
  return removed_ = Clock::now() >= std::max(*idle_since, last_request_) + *spec_.ttl;
}

void Sandbox::Remove(const std::string& reason) {
  const std::scoped_lock changing(change_mutex_);
  if (!promise_ && !move()) return;
  std::unique_lock lock(mutex_);
  RequireNoMove();
  removed_ = true;
  lock.unlock();

  Json record = RecordWith("reason", reason);
  try {
    if (machine_ && spec_.machine.record_profile) machine_->PublishProfile();
  } catch (const Error& error) {
    record["reason"] = fmt::format("{}; its profile was not published: {}", reason, error.what());
    Warn(fmt::format("the profile of sandbox {} was not published: {}", spec_.id, error.what()));
  }
  End("removed", record);
}

void Sandbox::End(const char* type, const Json& record) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Machine> machine = std::move(machine_);
  lock.unlock();
  if (machine) machine->Kill();
  commands_.Close();
  promise_.reset();
  // Removing a sandbox must work even if the disk is full.
  BestEffort([&] { log_.Append(type, record); });
  log_.Shutdown();
}

}  // namespace dsec
