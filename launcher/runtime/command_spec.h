// A command's options. They are read from the JSON of docs/openapi.yaml, and turned into a request
// for the agent.
#pragma once

#include "launcher/agent/protocol.h"
#include "launcher/runtime/sandbox_spec.h"

namespace dsec {

struct CommandSpec {
  std::optional<std::string> script;  // Run by the shell, in place of `process.arguments`.
  ProcessOptions process;
  std::optional<Duration> timeout;
  std::optional<std::string> input;
  bool merge = false;
  std::optional<uint64_t> output_bytes;
  std::vector<agent::File> files;
  std::vector<std::string> collect;

  std::optional<std::string> key;
  bool open_input = false;
  std::optional<agent::WindowSize> terminal;
  std::optional<std::string> session;
};

agent::WindowSize ReadTerminal(Fields fields);
CommandSpec ReadCommandOptions(Fields& fields);
// Reads every field of the API's CommandRequest except "reply".
CommandSpec ReadCommandRequest(Fields& fields);

// Returns the command as canonical JSON, however the request spelled it.
Json Describe(const CommandSpec& spec);
// Returns a digest that is equal for two descriptions if a key treats them as the same command.
Digest Fingerprint(Json description);

// Builds the agent's request. The command's options override the sandbox's, which override the
// environment's defaults.
agent::Start PlanCommand(CommandSpec command, const SandboxSpec& sandbox);
// Builds the request for a job that is not a command, such as a file transfer. A relative `target`
// is resolved from the working directory.
agent::Start PlanTask(agent::Task task, std::string target, const SandboxSpec& sandbox);

}  // namespace dsec
