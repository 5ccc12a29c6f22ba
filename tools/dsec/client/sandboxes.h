// What more than one subcommand asks of a server.
#pragma once

#include <string>
#include <vector>

#include "tools/dsec/client/api.h"

namespace dsec {

// NAME=VALUE words, as an object.
Json ParseLabels(const std::vector<std::string>& words);

// Returns the id.
std::string CreateSandbox(Api& api, Json request);

// `action` is "pause", "resume" or "remove".
void ActOnSandbox(Api& api, const std::string& action, const std::string& id, Retry retry = {});

// Prints each id with its new node. These two return an exit status.
int MoveSandboxes(Api& api, const std::vector<std::string>& ids,
                  const std::optional<std::string>& node);
// Warns of the nodes that a fleet's answer lacks.
int ReportUnanswered(const Json& answer);

// Gives `command` the arguments ID... and --label, and has it do `action` to all that they name.
void DefineAction(Command command, const std::string& action);

}  // namespace dsec
