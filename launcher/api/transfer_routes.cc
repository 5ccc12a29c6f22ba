// The routes for files, directories and ports. The agent does the work inside the sandbox, so the
// node never looks up a path there.

#include <charconv>

#include "launcher/agent/task.h"
#include "launcher/api/request.h"

namespace dsec {
namespace {

// Runs one of the agent's tasks in the request's sandbox.
class Transfer {
 public:
  Transfer(Request& request, const agent::Start& start, std::function<void()> while_waiting)
      : faults_(request.sandbox().commands().faults()),
        machine_(request.sandbox().UseMachine()),
        task_(machine_->agent(), start, std::move(while_waiting)) {}

  agent::RunningTask& task() { return task_; }

  void Finish() {
    const std::optional<Error> error = task_.Finish();
    if (!error) return;
    if (const auto reason = faults_.Settle(*machine_, began_).failure)
      Fail("{}: {}", error->what(), *reason);
    if (error->kind() != ErrorKind::kFailed) throw Error(*error);
    FailConflict("{}", error->what());
  }

 private:
  const int64_t began_ = UnixMilliseconds();
  PlatformFaults& faults_;
  const std::shared_ptr<Machine> machine_;
  agent::RunningTask task_;
};

agent::Start PlanTransfer(Request& request, agent::Task task) {
  const Sandbox& sandbox = request.sandbox();
  std::string path = request.Query("path").value_or("");
  if (path.empty() || path.size() >= PATH_MAX) {
    Fail(ErrorKind::kUsage, "give a path of 1 to {} bytes, as ?path=", PATH_MAX - 1);
  }
  agent::Start start = PlanTask(task, std::move(path), sandbox.spec());
  start.process.user = request.Query("user").value_or(start.process.user);
  if (start.process.user.size() > kMaxKeyBytes) Fail(ErrorKind::kUsage, "?user= is too long");
  return start;
}

template <agent::Task kTask>
void Download(Request& request) {
  const agent::Start start = PlanTransfer(request, kTask);
  FailedDownloads& cut = request.context().failed_downloads;
  cut.ThrowIfFailed(request.exchange().target());
  request.sandbox().RequireNoFault(*request.sandbox().UseMachine());
  Transfer transfer(request, start, request.Watchdog());
  std::string part = transfer.task().Read();
  // Most failures happen before the first byte, while we can still answer with an error status.
  if (part.empty()) transfer.Finish();
  request.exchange().BeginReply(200, "application/octet-stream");
  for (; !part.empty(); part = transfer.task().Read()) request.exchange().Write(part);
  try {
    transfer.Finish();
  } catch (const Error& error) {
    // Never pass on 404 or 409 here, because a client takes those to be about the path that it
    // gave.
    const bool ours = error.kind() == ErrorKind::kFailed || error.kind() == ErrorKind::kUnavailable;
    cut.Note(request.exchange().target(), ours ? error : Error(ErrorKind::kContent, error.what()));
    throw;
  }
}

void Upload(Request& request, const agent::Start& start) {
  Transfer transfer(request, start, request.Watchdog());
  std::string part(agent::kPieceBytes, '\0');
  uint64_t bytes = 0;
  for (size_t size = 0; (size = request.exchange().Read(part)) > 0; bytes += size) {
    if (!transfer.task().Write({part.data(), size})) break;
  }
  transfer.task().Write({}, /*last=*/true);
  transfer.Finish();
  request.sandbox().log().Append("upload", {{"path", start.target}, {"bytes", bytes}});
  request.ReplyDone();
}

void WriteOneFile(Request& request) {
  agent::Start start = PlanTransfer(request, agent::kWriteFile);
  if (const auto text = request.Query("mode")) {
    const char* end = text->data() + text->size();
    const auto [rest, error] = std::from_chars(text->data(), end, start.mode.emplace(), 8);
    if (error != std::errc() || rest != end || start.mode > 07777) {
      Fail(ErrorKind::kUsage, "'{}' is not a mode; write one in octal, such as 644",
           Excerpt(*text));
    }
  }
  Upload(request, start);
}

void WriteDirectory(Request& request) {
  Upload(request, PlanTransfer(request, agent::kWriteDirectory));
}

void Relay(http::Connection& client, agent::RunningTask& port, std::string part) {
  const std::jthread inward([&] {
    const bool clean = BestEffort([&] {
      std::string buffer(agent::kPieceBytes, '\0');
      for (size_t size = 1; size > 0;) {
        size = client.Read(buffer);
        port.Write({buffer.data(), size}, /*last=*/size == 0);
      }
    });
    if (!clean) port.Cancel();
  });
  const bool clean = BestEffort([&] {
    client.Write(part);
    while (!(part = port.Read()).empty()) client.Write(part);
    client.CloseWrite();
  });
  if (clean) return;
  client.Abort();
  port.Cancel();
}

void Connect(Request& request) {
  const Sandbox& sandbox = request.sandbox();
  const uint64_t port = ParseCount(Excerpt(request.exchange().path().at(4)), 1, 65535);
  if (request.exchange().Header("Upgrade") != "tcp")
    Fail(ErrorKind::kUsage, "send the header Upgrade: tcp");
  Transfer transfer(request, PlanTask(agent::kConnect, std::to_string(port), sandbox.spec()),
                    nullptr);
  const std::string first = transfer.task().Read();
  if (first.empty()) {
    transfer.Finish();
    Fail("the sandbox did not connect to port {}", port);
  }
  Relay(request.exchange().Upgrade("tcp"), transfer.task(), first.substr(1));
}

}  // namespace

std::vector<Route> TransferRoutes() {
  return {{"GET", "/v1/sandboxes/*/file", Download<agent::kReadFile>},
          {"PUT", "/v1/sandboxes/*/file", WriteOneFile},
          {"GET", "/v1/sandboxes/*/directory", Download<agent::kReadDirectory>},
          {"PUT", "/v1/sandboxes/*/directory", WriteDirectory},
          {"GET", "/v1/sandboxes/*/ports/*", Connect}};
}

}  // namespace dsec
