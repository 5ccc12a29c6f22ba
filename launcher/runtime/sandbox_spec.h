// A sandbox's options, to and from the JSON of docs/openapi.yaml.
#pragma once

#include "launcher/backends/backend.h"
#include "launcher/runtime/json.h"

namespace dsec {

using Labels = std::map<std::string, std::string>;
constexpr size_t kMaxKeyBytes = 256;

struct SandboxSpec {
  std::string environment;
  // Its environment is empty until the names have been resolved.
  MachineSpec machine;
  std::vector<std::string> shell;
  ProcessOptions process;

  std::string backend;
  std::optional<std::string> key;
  Labels labels;
  std::optional<Duration> ttl;

  // Of its options as they were asked for, before any default. Empty for a fork.
  std::string options_digest;

  std::string id;
  std::string project;
  std::string created_at;
  std::optional<std::string> forked_from;

  bool HasLabels(const Labels& wanted) const;
};

// Of its commands and file calls, unless they name one.
std::string UserOf(const SandboxSpec& spec);

// Each project has keys of its own.
std::string ScopedKey(const std::string& project, const std::string& key);

NetworkPolicy ReadNetworkOptions(Fields& fields);
// "env", "workdir" and "user".
ProcessOptions ReadProcessOptions(Fields& fields);
void PutProcessOptions(Json& object, const ProcessOptions& options);

SandboxSpec ReadSandboxOptions(Fields& fields, const Limits& usual);
SandboxSpec ReadCreateRequest(Fields& fields, const Limits& usual);
// Refuses a create whose key belongs to a sandbox with other options. The time to live may differ.
void RequireSameOptions(const SandboxSpec& asked, const SandboxSpec& earlier);
// Refuses one that is too large to keep.
void CheckSize(const SandboxSpec& spec);

// All of a Sandbox but its state.
Json Describe(const SandboxSpec& spec);
// Its environment stays unresolved.
SandboxSpec ReadDescription(const Json& description);

}  // namespace dsec
