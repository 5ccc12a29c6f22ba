// The parts of Sandbox that move it from one node to another.

#include "base/files.h"
#include "launcher/runtime/sandbox.h"

namespace dsec {
namespace {

Json RecordOf(const Move& move) { return {{"move", move.id}, {"node", move.node}}; }

}  // namespace

void Sandbox::RequireNoMove() const {
  if (!move_) return;
  Fail(ErrorKind::kUnavailable, "sandbox {} is moving to node {}", spec_.id, move_->node);
}

std::optional<Move> Sandbox::move() const {
  const std::scoped_lock lock(mutex_);
  return move_;
}

void Sandbox::BeginMove(const Move& move, const Path& directory) {
  const std::scoped_lock changing(change_mutex_);
  std::unique_lock lock(mutex_);
  RequireHere();
  RequireNoMove();
  if (machine_ && !paused_) FailConflict("only a paused sandbox moves; pause {} first", spec_.id);
  lock.unlock();
  commands_.Hold(true);
  Cleanup release([this] { commands_.Hold(false); });
  if (machine_) {
    machine_->Export(directory);
  } else if (!commands_.idle_since()) {
    FailConflict("a {} sandbox moves only between commands", spec_.backend);
  }
  lock.lock();
  RequireHere();
  log_.Append("moving", RecordOf(move));
  move_ = move;
  release.Cancel();
  lock.unlock();
  log_.CopyTo(directory / kMovingLog);
}

void Sandbox::CancelMove(const std::string& reason) {
  const std::scoped_lock changing(change_mutex_);
  log_.Append("stayed", {{"reason", reason}});
  commands_.Hold(false);
  const std::scoped_lock lock(mutex_);
  move_.reset();
}

void Sandbox::Leave() {
  const std::scoped_lock changing(change_mutex_);
  std::unique_lock lock(mutex_);
  removed_ = true;
  const Json record = RecordOf(*move_);
  lock.unlock();
  commands_.Leave();
  if (machine_ && spec_.machine.record_profile) BestEffort([this] { machine_->PublishProfile(); });
  End("moved", record);
}

std::shared_ptr<Sandbox> Sandbox::Receive(NodeServices& services, const Backends& backends,
                                          const std::string& id, const Path& directory) {
  auto sandbox = std::make_shared<Sandbox>(services, id);
  sandbox->log_.StageAt(directory / kMovingLog);
  const std::string machine_record = sandbox->ReadLog(backends);
  if (sandbox->backend_ == nullptr || !sandbox->move_ || sandbox->spec_.id != id) {
    Fail("the log that arrived for sandbox {} does not record a move of that sandbox", id);
  }
  const SandboxSpec spec = sandbox->CurrentSpec();
  Backend& backend = *sandbox->backend_;
  // For a moment the project is charged on both nodes, so its quota must not refuse the move.
  const NodeLoad load = LoadOf(spec, backend);
  sandbox->promise_ = NodeServices::Both(services.admission.Promise(load),
                                         services.quotas.ChargeAnyway(spec.project, load));
  if (backend.keeps_state()) {
    sandbox->machine_ = backend.Import(machine_record, directory, spec.machine);
    sandbox->machine_->agent()->Tell(sandbox->commands_.StayRequest());
  }
  Json record = RecordOf(*std::exchange(sandbox->move_, {}));
  record["kept_processes"] = backend.moves_processes();
  record["internal"] = EncodeRecoveryData(spec, sandbox->machine_.get());
  const TrajectoryLog::Place place = sandbox->log_.Append("moved", record);
  record["type"] = "moved";
  sandbox->commands_.faults().SkipToNow();
  sandbox->commands_.Replay(record, place);
  // On failure, remove the log again, because its presence tells the source node to drop its copy.
  Cleanup take_back([&] {
    RemoveTree(services.logs.LiveLogPath(id));
    sandbox->commands_.Leave();
    if (sandbox->machine_) sandbox->machine_->Kill();
    sandbox->commands_.Close();
  });
  sandbox->log_.Install();
  sandbox->FollowCommands();
  take_back.Cancel();
  return sandbox;
}

}  // namespace dsec
