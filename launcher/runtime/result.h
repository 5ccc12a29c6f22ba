// Turns the agent's report of a finished job into the command result that users get.
#pragma once

#include "launcher/limits/stall_sampler.h"
#include "launcher/runtime/faults.h"
#include "launcher/runtime/redactor.h"

namespace dsec {

// What is known of a command while it runs.
struct StartedCommand {
  Json description;  // In the API's format.
  int64_t unix_milliseconds = 0;
  std::string directory;
  std::string user;
  std::vector<std::string> collect;
  std::shared_ptr<SampledTime> sampled = std::make_shared<SampledTime>();
  bool continues_session = false;
  bool has_own_machine = false;

  // `request` is the output of Describe().
  static StartedCommand Of(const Json& request, const agent::Start& start,
                           int64_t unix_milliseconds);
};

// Builds a command's result: collects the files that it asked for, and decides its outcome. If
// `await` throws, the outcome is "failure", which blames the platform and not the command.
Json BuildResult(const StartedCommand& command, const Machine& machine, PlatformFaults& faults,
                 const Redactor& redact, const std::function<agent::Ending()>& await);

// Returns the output that a result holds for `stream`, which is "stdout" or "stderr".
agent::KeptOutput OutputIn(const Json& result, const std::string& stream);
Json WithoutOutput(const Json& result);

}  // namespace dsec
