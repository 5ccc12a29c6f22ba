// Operations on sandboxes that several subcommands share.
#pragma once

#include <string>
#include <vector>

#include "tools/dsec/client/api.h"

namespace dsec {

// Turns NAME=VALUE words into a JSON object.
Json ParseLabels(const std::vector<std::string>& words);

// Creates a sandbox, and returns its id.
std::string CreateSandbox(Api& api, Json request);

// `action` is "pause", "resume" or "remove".
void ActOnSandbox(Api& api, const std::string& action, const std::string& id, Retry retry = {});

// Moves the sandboxes, and prints each id with its new node. Returns an exit status.
int MoveSandboxes(Api& api, const std::vector<std::string>& ids,
                  const std::optional<std::string>& node);
// Warns about each node that did not contribute to a fleet's answer. Returns an exit status.
int ReportUnanswered(const Json& answer);

// Adds the arguments ID... and --label to `command`, and makes it apply `action` to every sandbox
// that they select.
void DefineAction(Command command, const std::string& action);

}  // namespace dsec
