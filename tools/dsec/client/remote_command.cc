#include "tools/dsec/client/remote_command.h"

#include <nlohmann/json.hpp>

#include "launcher/run/terminal.h"
#include "tools/dsec/client/event_stream.h"

namespace dsec {
namespace {

// When we send a signal or a window size: how long to retry an unreachable server, and how long to
// wait for one that stalls.
constexpr Duration kControlRetryTime{2000};
constexpr Duration kControlStall{10000};

Json TerminalSize(winsize size) { return {{"rows", size.ws_row}, {"columns", size.ws_col}}; }

Json Describe(const ForegroundOptions& options, const std::optional<std::string>& key) {
  const ProcessOptions& process = options.process;
  Json command = {{"key", key.value_or(NewKey())}};
  if (!process.arguments.empty()) command["command"] = process.arguments;
  if (!process.variables.empty()) command["env"] = process.variables;
  if (process.directory) command["workdir"] = *process.directory;
  if (process.user) command["user"] = *process.user;
  if (options.timeout) {
    command["timeout_seconds"] = std::chrono::duration<double>(*options.timeout).count();
  }
  if (options.forward_input) command["open_stdin"] = true;
  // With a user's key, leave out whatever depends on our own streams. A repeated key must come with
  // an identical request, and the streams may differ next time.
  if (options.terminal) command["terminal"] = key ? Json::object() : TerminalSize(OwnWindowSize());
  if (!key && options.ChooseStreamLayout() == StreamLayout::kMerged) command["merge"] = true;
  return command;
}

class RemoteCommand final : public RunningCommand {
 public:
  RemoteCommand(Api& api, const std::string& id, Json request)
      : api_(api), events_(api, id, std::move(request)) {}

  std::optional<Output> NextOutput() override {
    std::optional<EventStream::Piece> piece = events_.Next();
    if (!piece) return std::nullopt;
    omitted_ += piece->omitted;
    return Output{piece->is_error, std::move(piece->bytes)};
  }

  Outcome outcome() const override {
    Outcome outcome{events_.exit_code(), events_.message()};
    if (omitted_ == 0) return outcome;
    if (!outcome.explanation.empty()) outcome.explanation += "; ";
    outcome.explanation +=
        fmt::format("{} of the output passed the sandbox's limit while nobody read it, and is lost",
                    FormatSize(omitted_));
    // If a broken connection lost output, report a failure, because our reader expects every byte.
    // A command repeated by its key promises only the recorded output, so a gap there is no
    // failure.
    if (events_.was_cut() && outcome.status == 0) outcome.status = kStatusOurFailure;
    return outcome;
  }

  bool WriteInput(uint64_t offset, std::string_view bytes, const std::stop_token& stop) override {
    api_.Send({.method = "POST",
               .target = fmt::format("{}/input?offset={}&close={}", events_.route(), offset,
                                     bytes.empty()),
               .body = bytes},
              {.stop = stop});
    return true;
  }

  // The API always signals the whole process group.
  void Signal(int signal, bool /*whole_group*/) override {
    api_.Call("POST", events_.route() + "/signal", {{"signal", signal}},
              {.repeatable = false, .patience = kControlRetryTime, .stall_timeout = kControlStall});
  }

  void Resize(winsize size) override {
    api_.Call("PUT", events_.route() + "/terminal", TerminalSize(size),
              {.patience = kControlRetryTime, .stall_timeout = kControlStall});
  }

 private:
  Api& api_;
  EventStream events_;
  uint64_t omitted_ = 0;
};

}  // namespace

Outcome RunOnServer(Api& api, const std::string& id, const ForegroundOptions& options,
                    const std::optional<std::string>& key) {
  RemoteCommand command(api, id, Describe(options, key));
  // A request with a key leaves out the window size (see Describe()), so send it now.
  if (options.terminal && key) BestEffort([&] { command.Resize(OwnWindowSize()); });
  return RunInForeground(command, options);
}

}  // namespace dsec
