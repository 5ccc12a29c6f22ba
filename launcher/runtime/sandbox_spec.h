// A sandbox's options, and their conversion to and from the JSON of docs/openapi.yaml.
#pragma once

#include "launcher/backends/backend.h"
#include "launcher/runtime/json.h"

namespace dsec {

using Labels = std::map<std::string, std::string>;
constexpr size_t kMaxKeyBytes = 256;

struct SandboxSpec {
  std::string environment;
  // `machine.environment` is empty until the names in `environment` have been resolved.
  MachineSpec machine;
  std::vector<std::string> shell;
  ProcessOptions process;

  std::string backend;
  std::optional<std::string> key;
  Labels labels;
  std::optional<Duration> ttl;

  // A digest of the options as the request gave them, before the node's defaults. Empty for a fork.
  std::string options_digest;

  std::string id;
  std::string project;
  std::string created_at;
  std::optional<std::string> forked_from;

  bool HasLabels(const Labels& wanted) const;
};

// Returns the user of the commands and file transfers that do not name one.
std::string UserOf(const SandboxSpec& spec);

// Qualifies a key with its project, because each project has its own keys.
std::string ScopedKey(const std::string& project, const std::string& key);

NetworkPolicy ReadNetworkOptions(Fields& fields);
// Reads the fields "env", "workdir" and "user".
ProcessOptions ReadProcessOptions(Fields& fields);
void PutProcessOptions(Json& object, const ProcessOptions& options);

SandboxSpec ReadSandboxOptions(Fields& fields, const Limits& usual);
SandboxSpec ReadCreateRequest(Fields& fields, const Limits& usual);
// Throws kConflict if a create request differs from the earlier sandbox with the same key. Only the
// time to live may differ.
void RequireSameOptions(const SandboxSpec& asked, const SandboxSpec& earlier);
// Throws a usage error if the options are too large to keep in memory.
void CheckSize(const SandboxSpec& spec);

// Returns the API's Sandbox object, without its state.
Json Describe(const SandboxSpec& spec);
// The inverse of Describe(), except that the environment stays unresolved.
SandboxSpec ReadDescription(const Json& description);

}  // namespace dsec
