#include "launcher/server/result.h"

#include "launcher/agent/task.h"
#include "launcher/server/timestamps.h"

namespace dsec {
namespace {

constexpr uint64_t kMaxCollectedBytes = 32 * kMiB;
// What the command left running may hold a transfer up.
constexpr Duration kCollectPatience = std::chrono::minutes(5);

// Logs hold this text, and OutputIn() relies on its length.
std::string Marker(uint64_t omitted) {
  return fmt::format("\n[dsec: {} bytes omitted]\n", omitted);
}

void PutOutput(Json& result, const char* stream, agent::KeptOutput kept) {
  if (kept.tail.offset > kept.head.size()) {
    const uint64_t omitted = kept.tail.offset - kept.head.size();
    result["omitted"][stream]["offset"] = kept.head.size();
    result["omitted"][stream]["bytes"] = omitted;
    kept.head += Marker(omitted);
  }
  PutBytes(result, stream, kept.head + kept.tail.data);
}

Json Collect(const StartedCommand& command, const Machine& machine) {
  Json files = Json::array();
  uint64_t room = kMaxCollectedBytes;
  for (const std::string& path : command.collect) {
    Json& file = files.emplace_back();
    file["path"] = path;
    agent::RunningTask task(machine.agent(), {.task = agent::kReadFile,
                                              .process = {.directory = command.directory},
                                              .target = path,
                                              .timeout_milliseconds = kCollectPatience.count()});
    std::string data;
    for (std::string piece; data.size() <= room && !(piece = task.Read()).empty();) data += piece;
    if (data.size() > room) {
      file["error"] =
          fmt::format("it would take the files past {}", FormatSize(kMaxCollectedBytes));
    } else if (const auto error = task.Finish()) {
      file["error"] = error->what();
    } else {
      room -= data.size();
      PutBytes(file, "data", data);
    }
  }
  return files;
}

const char* OutcomeOf(const agent::Ending& ending) {
  if (ending.problem && ending.status == kStatusOurFailure) return "failure";
  if (ending.timed_out) return "timeout";
  // A command that succeeded has coped with the limit.
  if (ending.status != 0 && ending.limits.memory) return "out_of_memory";
  if (ending.status != 0 && ending.limits.disk) return "disk_full";
  return "exited";
}

}  // namespace

StartedCommand StartedCommand::Of(const Json& request, const agent::Start& start,
                                  int64_t unix_milliseconds) {
  Json description;
  description["number"] = start.job;
  description["state"] = "running";
  description["started_at"] = FormatTimestamp(unix_milliseconds);
  for (const char* name : {"key", "command"}) {
    if (request.contains(name)) description[name] = request[name];
  }
  return {std::move(description), unix_milliseconds, start.process.directory,
          request.value("collect", std::vector<std::string>())};
}

Json Conclude(const StartedCommand& command, const Machine& machine,
              const std::function<agent::Ending()>& await) {
  Json result = command.description;
  agent::Ending ending;
  try {
    ending = await();
    if (!command.collect.empty()) result["files"] = Collect(command, machine);
    if (const auto reason = machine.CheckReads(command.unix_milliseconds)) Fail("{}", *reason);
    machine.CheckNode(ending.limits);
  } catch (const std::exception& error) {
    ending.status = kStatusOurFailure;
    ending.problem =
        agent::Problem{.text = error.what() + (machine.agent()->lost() ? machine.Diagnose() : "")};
  }
  result["state"] = "ended";
  result["outcome"] = OutcomeOf(ending);
  result["exit_code"] = ending.status;
  if (ending.problem) result["message"] = agent::Link::ToError(*ending.problem).what();
  result["duration_seconds"] = static_cast<double>(ending.microseconds) / 1e6;
  PutOutput(result, "stdout", std::move(ending.output));
  PutOutput(result, "stderr", std::move(ending.errors));
  const bool truncated = result.contains("omitted");
  result["truncated"] = truncated;
  Json& hit = result["limits_hit"] = Json::array();
  if (ending.limits.memory) hit.push_back("memory");
  if (ending.limits.pids) hit.push_back("pids");
  if (ending.limits.disk) hit.push_back("disk");
  if (truncated) hit.push_back("output");
  return result;
}

agent::KeptOutput OutputIn(const Json& result, const std::string& stream) {
  std::string text = Fields(result, "the result").Bytes(stream).value_or("");
  if (!result.contains("omitted") || !result["omitted"].contains(stream)) {
    return {.tail = {0, std::move(text)}};
  }
  const auto offset = result["omitted"][stream].at("offset").get<uint64_t>();
  const auto omitted = result["omitted"][stream].at("bytes").get<uint64_t>();
  return {text.substr(0, offset), {offset + omitted, text.substr(offset + Marker(omitted).size())}};
}

Json WithoutOutput(Json result) {
  for (const char* name : {"stdout", "stdout_base64", "stderr", "stderr_base64"})
    result.erase(name);
  return result;
}

}  // namespace dsec
