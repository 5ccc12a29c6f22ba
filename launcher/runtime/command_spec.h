// A command's options: from the JSON of docs/openapi.yaml, and to the agent's request.
#pragma once

#include "launcher/agent/protocol.h"
#include "launcher/runtime/sandbox_spec.h"

namespace dsec {

struct CommandSpec {
  std::optional<std::string> script;  // For the shell, in place of the arguments.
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
// All of a CommandRequest but "reply".
CommandSpec ReadCommandRequest(Fields& fields);

// In one spelling, however it was asked for.
Json Describe(const CommandSpec& spec);
// Equal for descriptions that a key takes as the same command.
Digest Fingerprint(Json description);

// Lays the command over the sandbox's options, and those over the environment's.
agent::Start PlanCommand(CommandSpec command, const SandboxSpec& sandbox);
// For a job that is not a command. A relative `target` starts at the working directory.
agent::Start PlanTask(agent::Task task, std::string target, const SandboxSpec& sandbox);

}  // namespace dsec
