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

// Gives `command` the arguments ID... and --label, and has it do `action` to all that they name.
void DefineAction(Command command, const std::string& action);

}  // namespace dsec
