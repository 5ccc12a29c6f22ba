// From how a job ended to the result that users get.
#pragma once

#include "launcher/backend.h"
#include "launcher/server/json.h"

namespace dsec {

// What is known of a command while it runs.
struct StartedCommand {
  Json description;  // As the API has it.
  int64_t unix_milliseconds = 0;
  std::string directory;
  std::vector<std::string> collect;

  // `request` is as Describe() gives it.
  static StartedCommand Of(const Json& request, const agent::Start& start,
                           int64_t unix_milliseconds);
};

// Collects its files, and decides its outcome. If `await` throws, that is our failure.
Json Conclude(const StartedCommand& command, const Machine& machine,
              const std::function<agent::Ending()>& await);

// What a result has of "stdout" or "stderr".
agent::KeptOutput OutputIn(const Json& result, const std::string& stream);
Json WithoutOutput(Json result);

}  // namespace dsec
