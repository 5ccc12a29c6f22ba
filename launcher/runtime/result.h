// From how a job ended to the result that users get.
#pragma once

#include "launcher/runtime/faults.h"
#include "launcher/runtime/redactor.h"

namespace dsec {

// What is known of a command while it runs.
struct StartedCommand {
  Json description;  // As the API has it.
  int64_t unix_milliseconds = 0;
  std::string directory;
  std::string user;
  std::vector<std::string> collect;
  // Its machine's TimeStalled() when it began, or less.
  Duration stalled_before{};
  bool continues_session = false;
  bool has_own_machine = false;

  // `request` is as Describe() gives it.
  static StartedCommand Of(const Json& request, const agent::Start& start,
                           int64_t unix_milliseconds);
};

// Collects its files, and decides its outcome. If `await` throws, that is our failure.
Json Conclude(const StartedCommand& command, const Machine& machine, PlatformFaults& faults,
              const Redactor& redact, const std::function<agent::Ending()>& await);

// What a result has of "stdout" or "stderr".
agent::KeptOutput OutputIn(const Json& result, const std::string& stream);
Json WithoutOutput(const Json& result);

}  // namespace dsec
