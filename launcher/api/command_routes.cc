#include "launcher/api/request.h"

namespace dsec {
namespace {

// How often an idle stream sends an event. Proxies and clients drop a stream that stays silent.
constexpr Duration kHeartbeat = std::chrono::seconds(15);

bool QueryFlag(const Request& request, const char* name, bool usual) {
  const std::optional<std::string> text = request.Query(name);
  if (!text) return usual;
  if (text != "true" && text != "false")
    Fail(ErrorKind::kUsage, "?{}= must be true or false", name);
  return text == "true";
}

std::shared_ptr<Execution> FindCommand(Request& request) {
  const Sandbox& sandbox = request.sandbox();
  const std::string text = Excerpt(request.exchange().path().at(4));
  return sandbox.commands().Find(ParseCount(text, 0, INT64_MAX));
}

// Like FindCommand(), but also resumes the sandbox if it is paused.
std::shared_ptr<Execution> UseCommand(Request& request) {
  std::shared_ptr<Execution> command = FindCommand(request);
  request.sandbox().ResumeIfPaused();
  return command;
}

void Stream(const Request& request, Execution& command, uint64_t output_offset,
            uint64_t errors_offset, bool paces) {
  const Cleanup unpace([&] {
    if (paces) command.Tell(agent::Unpace{});
  });
  Clock::time_point last_sent;
  const auto send = [&](const char* name, Json event) {
    event["event"] = name;
    request.exchange().Write(ToText(event) + '\n');
    last_sent = Clock::now();
  };
  const auto send_piece = [&](const char* stream, const agent::Piece& piece, uint64_t& offset) {
    if (piece.data.empty()) return;
    Json event = {{"stream", stream}, {"offset", piece.offset}};
    PutBytes(event, "data", piece.data);
    send("output", std::move(event));
    offset = piece.end();
  };
  const auto while_waiting = [&, watchdog = request.Watchdog()] {
    watchdog();
    if (Clock::now() - last_sent >= kHeartbeat) send("waiting", Json::object());
  };
  request.exchange().BeginReply(200, "application/x-ndjson");
  send("started", {{"command", WithoutOutput(command.Await(Duration(0), while_waiting))}});
  for (;;) {
    const auto [output, errors] = command.Read(output_offset, errors_offset, paces, while_waiting);
    if (output.data.empty() && errors.data.empty()) break;
    send_piece("stdout", output, output_offset);
    send_piece("stderr", errors, errors_offset);
  }
  send("ended", {{"command", WithoutOutput(command.Await({}, while_waiting))}});
}

void Run(Request& request) {
  Sandbox& sandbox = request.sandbox();
  Fields body = request.Body();
  CommandSpec spec = ReadCommandRequest(body);
  const std::string reply = body.Choice("reply", {"result", "started", "stream"});
  body.ExpectNoMore();
  const auto [command, is_new] = sandbox.Run(std::move(spec), /*paced=*/reply == "stream");
  // On a repeated request, stop waiting for the first reader. Its machine may have vanished, which
  // can take many minutes to notice.
  if (!is_new) command->Tell(agent::Unpace{});
  if (reply == "stream") return Stream(request, *command, 0, 0, /*paces=*/is_new);
  const auto patience = reply == "started" ? std::optional(Duration(0)) : std::nullopt;
  request.Reply(command->Await(patience, request.Watchdog()));
}

void Call(Request& request) {
  Fields body = request.Body();
  std::optional<Fields> sandbox = body.Object("sandbox");
  std::optional<Fields> run = body.Object("run");
  body.ExpectNoMore();
  if (!sandbox || !run) Fail(ErrorKind::kUsage, R"(a call needs both "sandbox" and "run")");
  SandboxSpec spec = ReadSandboxOptions(*sandbox, request.context().default_limits);
  spec.backend = "fncall";
  spec.project = request.caller().project;
  CommandSpec command = ReadCommandOptions(*run);
  sandbox->ExpectNoMore();
  run->ExpectNoMore();
  request.Reply(
      request.context().sandboxes.Call(std::move(spec), std::move(command), request.Watchdog()));
}

void ListCommands(Request& request) {
  const CommandTable& commands = request.sandbox().commands();
  Json list = Json::array();
  for (const uint64_t number : commands.List(request.Query("key"))) {
    list.push_back(WithoutOutput(commands.Find(number)->Await(Duration(0), request.Watchdog())));
    list.back().erase("files");
  }
  request.Reply({{"commands", std::move(list)}});
}

void GetCommand(Request& request) {
  const std::shared_ptr<Execution> command = FindCommand(request);
  Duration wait{};
  try {
    wait = ParseDuration(Excerpt(request.Query("wait").value_or("0")));
  } catch (const Error& error) {
    throw error.Within("wait");
  }
  if (QueryFlag(request, "resume", true) && wait > Duration(0)) request.sandbox().ResumeIfPaused();
  request.Reply(command->Await(wait, request.Watchdog()));
}

void Follow(Request& request) {
  const std::shared_ptr<Execution> command = UseCommand(request);
  Stream(request, *command, request.QueryCount("stdout").value_or(0),
         request.QueryCount("stderr").value_or(0), /*paces=*/false);
}

void SendInput(Request& request) {
  const std::shared_ptr<Execution> command = UseCommand(request);
  std::optional<uint64_t> offset = request.QueryCount("offset");
  const bool close = QueryFlag(request, "close", false);
  std::string part(agent::kPieceBytes, '\0');
  bool reads = true;
  while (const size_t size = request.exchange().Read(part)) {
    reads = reads &&
            command->Write({.offset = offset, .data = part.substr(0, size)}, request.Watchdog());
    if (offset) *offset += size;
  }
  if (close) reads = reads && command->Write({.offset = offset, .last = true}, request.Watchdog());
  // A removal also ends the command. Report it, whether it fell within a part or between two.
  if (!reads) request.sandbox().Visit();
  request.ReplyDone();
}

void Signal(Request& request) {
  const std::shared_ptr<Execution> command = UseCommand(request);
  Fields body = request.Body();
  const std::optional<uint64_t> signal = body.Count("signal", 1, 64);
  body.ExpectNoMore();
  if (!signal) Fail(ErrorKind::kUsage, R"(the request lacks "signal")");
  command->Tell(agent::Signal{.signal = static_cast<int>(*signal)});
  request.ReplyDone();
}

void Resize(Request& request) {
  const std::shared_ptr<Execution> command = UseCommand(request);
  command->Tell(agent::Resize{.window = ReadTerminal(request.Body())});
  request.ReplyDone();
}

void CloseSession(Request& request) {
  const std::string& name = request.exchange().path().at(4);
  request.sandbox().UseMachine()->agent()->Call(agent::CloseSession{name}, request.Watchdog());
  request.sandbox().commands().CloseSession(name);
  request.ReplyDone();
}

}  // namespace

std::vector<Route> CommandRoutes() {
  return {{"POST", "/v1/sandboxes/*/commands", Run},
          {"POST", "/v1/calls", Call},
          {"GET", "/v1/sandboxes/*/commands", ListCommands},
          {"GET", "/v1/sandboxes/*/commands/*", GetCommand},
          {"GET", "/v1/sandboxes/*/commands/*/output", Follow},
          {"POST", "/v1/sandboxes/*/commands/*/input", SendInput},
          {"POST", "/v1/sandboxes/*/commands/*/signal", Signal},
          {"PUT", "/v1/sandboxes/*/commands/*/terminal", Resize},
          {"DELETE", "/v1/sandboxes/*/sessions/*", CloseSession}};
}

}  // namespace dsec
