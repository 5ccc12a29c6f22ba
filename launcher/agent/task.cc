#include "launcher/agent/task.h"

namespace dsec::agent {

RunningTask::RunningTask(std::shared_ptr<Client> link, Start start,
                         std::function<void()> while_waiting)
    : link_(std::move(link)), while_waiting_(std::move(while_waiting)), id_(link_->NewTaskId()) {
  start.job = id_;
  start.paced = true;
  start.process.has_input = start.more_input =
      start.task == kWriteFile || start.task == kWriteDirectory || start.task == kConnect;
  link_->Tell(start);
}

bool RunningTask::Write(std::string_view data, bool last) {
  return link_->Call(agent::Write{.job = id_, .data = std::string(data), .last = last},
                     while_waiting_);
}

std::string RunningTask::Read() {
  Piece piece =
      link_->Call(agent::Read{.job = id_, .output_offset = offset_, .paces = true}, while_waiting_)
          .output;
  if (piece.offset != offset_) Fail("the sandbox's agent skipped part of a transfer");
  offset_ = piece.end();
  return std::move(piece.data);
}

std::optional<Error> RunningTask::Finish() {
  const Ending ending = link_->Call(Await{id_}, while_waiting_);
  if (ending.problem) return Client::ToError(*ending.problem);
  if (ending.status == 0) return std::nullopt;
  return Error(ErrorKind::kContent,
               fmt::format("the transfer was killed in the sandbox, with status {}{}",
                           ending.status, ending.limits.memory ? ", for lack of memory" : ""));
}

void RunningTask::Cancel() noexcept {
  BestEffort([this] { link_->Tell(Forget{id_}); });
}

}  // namespace dsec::agent
