#include "launcher/runtime/result.h"

#include <csignal>
#include "launcher/agent/output_log.h"
#include "launcher/agent/task.h"
#include "launcher/limits/store_time.h"
#include "launcher/runtime/timestamps.h"

namespace dsec {
namespace {

constexpr uint64_t kMaxCollectedBytes = 32 * kMiB;
// Collecting needs a timeout, because a process that the command left running may block it.
constexpr Duration kCollectTimeout = std::chrono::minutes(5);
constexpr int kStatusKilled = 128 + SIGKILL;

void PutOutput(Json& result, const char* stream, agent::KeptOutput kept) {
  if (kept.tail.offset > kept.head.size()) {
    const uint64_t omitted = kept.tail.offset - kept.head.size();
    result["omitted"][stream]["offset"] = kept.head.size();
    result["omitted"][stream]["bytes"] = omitted;
  }
  const std::string text = AsText(std::move(kept));
  PutBytes(result, stream, text);
}

Json Collect(const StartedCommand& command, const Machine& machine) {
  Json files = Json::array();
  uint64_t room = kMaxCollectedBytes;
  for (const std::string& path : command.collect) {
    Json& file = files.emplace_back();
    file["path"] = path;
    agent::RunningTask task(machine.agent(),
                            {.task = agent::kReadFile,
                             .process = {.directory = command.directory, .user = command.user},
                             .target = path,
                             .timeout_milliseconds = kCollectTimeout.count()});
    std::string data;
    for (std::string piece; data.size() <= room && !(piece = task.Read()).empty();) data += piece;
    if (data.size() > room) {
      file["error"] = fmt::format("this file would take the collected files past {}",
                                  FormatSize(kMaxCollectedBytes));
    } else if (const auto error = task.Finish()) {
      file["error"] = error->what();
    } else {
      room -= data.size();
      PutBytes(file, "data", data);
    }
  }
  return files;
}

double InSeconds(std::chrono::duration<double> time) { return time.count(); }

const char* OutcomeOf(const agent::Ending& ending) {
  if (ending.problem && ending.status == kStatusOurFailure) return "failure";
  if (ending.timed_out) return "timeout";
  // A command that succeeded has coped with any limit that it hit.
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
  return {std::move(description), unix_milliseconds, start.process.directory, start.process.user,
          request.value("collect", std::vector<std::string>())};
}

Json BuildResult(const StartedCommand& command, const Machine& machine, PlatformFaults& faults,
                 const Redactor& redact, const std::function<agent::Ending()>& await) {
  Json result = command.description;
  agent::Ending ending;
  std::chrono::microseconds store_wait{};
  try {
    ending = await();
    if (!command.collect.empty()) result["files"] = Collect(command, machine);
    const ReadReport reads = faults.Settle(machine, command.unix_milliseconds);
    const std::chrono::microseconds duration(ending.microseconds);
    const auto lost = StoreTime::Of(command.unix_milliseconds, *command.sampled, reads);
    store_wait = std::min<std::chrono::microseconds>(lost.waited, duration);
    if (reads.failure) Fail("{}", *reads.failure);
    if (ending.problem && ending.status == kStatusOurFailure && machine.agent()->blames_sandbox()) {
      ending.status = kStatusCannotRun;
    }
    if (ending.timed_out) lost.CheckTimeout(duration);
    if (ending.limits.memory && machine.IsWithinMemoryLimit()) {
      Fail(
          "the node ran out of memory, and killed a process of a sandbox that was within its "
          "limit");
    }
  } catch (const std::exception& error) {
    const Diagnosis diagnosis = machine.agent()->lost() ? machine.Diagnose() : Diagnosis();
    ending.status = diagnosis.self_inflicted ? kStatusKilled : kStatusOurFailure;
    ending.problem = agent::Problem{.text = redact(diagnosis.Explain(error.what()))};
  }
  result["state"] = "ended";
  result["outcome"] = OutcomeOf(ending);
  result["exit_code"] = ending.status;
  if (command.continues_session && ending.started_shell) {
    result["shell_replaced"] = true;
    result["message"] = "the session's shell was gone, so the command ran in a new one";
  }
  if (ending.problem) result["message"] = agent::Client::ToError(*ending.problem).what();
  result["duration_seconds"] = static_cast<double>(ending.microseconds) / 1e6;
  result["cpu_seconds"] = static_cast<double>(ending.cpu_microseconds) / 1e6;
  result["peak_memory_bytes"] = ending.peak_memory_bytes;
  result["store_wait_seconds"] = InSeconds(store_wait);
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
  return {text.substr(0, offset),
          {offset + omitted, text.substr(offset + agent::OmissionMarker(omitted).size())}};
}

Json WithoutOutput(const Json& result) {
  Json rest = Json::object();
  for (const auto& [name, value] : result.items()) {
    if (!name.starts_with("stdout") && !name.starts_with("stderr")) rest[name] = value;
  }
  return rest;
}

}  // namespace dsec
