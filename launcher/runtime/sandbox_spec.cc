#include "launcher/runtime/sandbox_spec.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

// The server keeps a sandbox's options in memory for as long as the sandbox lives.
constexpr size_t kMaxOptionBytes = 256 * kKiB;
constexpr size_t kOptionsDigestLength = 32;

Limits ReadLimits(std::optional<Fields> fields, Limits limits) {
  if (!fields) return limits;
  limits.memory_bytes = fields->Count("memory_bytes").value_or(limits.memory_bytes);
  limits.cpus = fields->Number("cpus").value_or(limits.cpus);
  limits.pids = fields->Count("pids").value_or(limits.pids);
  limits.disk_bytes = fields->Count("disk_bytes").value_or(limits.disk_bytes);
  limits.output_bytes = fields->Count("output_bytes").value_or(limits.output_bytes);
  fields->ExpectNoMore();
  CheckLimits(limits);
  return limits;
}

Ulimit ReadUlimit(Fields& all, const std::string& name) {
  const auto read = [](Fields& fields, const std::string& field) {
    const Json* value = fields.Any(field);
    if (value == nullptr)
      Fail(ErrorKind::kUsage, R"(a ulimit is a number, or has "soft" and "hard")");
    return *value == Ulimit::kUnlimited ? Ulimit::kUnlimited
                                        : static_cast<int64_t>(*fields.Count(field));
  };
  if (const Json* value = all.Any(name); value == nullptr || !value->is_object())
    return {read(all, name), read(all, name)};
  Fields both = *all.Object(name);
  const Ulimit limit{read(both, "soft"), read(both, "hard")};
  both.ExpectNoMore();
  return limit;
}

SystemSettings ReadSystemSettings(Fields& fields) {
  SystemSettings settings{.hostname = fields.Text("hostname").value_or(""),
                          .added_hosts = fields.Texts("add_hosts")};
  settings.shm_bytes = fields.Count("shm_size").value_or(settings.shm_bytes);
  if (std::optional<Fields> ulimits = fields.Object("ulimits")) {
    for (const auto& [name, value] : fields.Any("ulimits")->items())
      settings.ulimits[name] = ReadUlimit(*ulimits, name);
  }
  settings.Check();
  return settings;
}

void PutSystemSettings(Json& object, const SystemSettings& settings) {
  if (!settings.hostname.empty()) object["hostname"] = settings.hostname;
  object["shm_size"] = settings.shm_bytes;
  for (const auto& [name, limit] : settings.ulimits)
    object["ulimits"][name] = {{"soft", limit.soft}, {"hard", limit.hard}};
  if (!settings.added_hosts.empty()) object["add_hosts"] = settings.added_hosts;
}

// Returns the options that must match when a key is used again.
Json OptionsOf(const SandboxSpec& spec) {
  Json options = Describe(spec);
  for (const char* name : {"id", "project", "pinned_environment", "layers", "key", "ttl_seconds",
                           "created_at", "forked_from", "options_digest"}) {
    options.erase(name);
  }
  return options;
}

std::vector<std::string> ReadShell(Fields& fields) {
  const Json* given = fields.Any("shell");
  if (given == nullptr) return {"/bin/sh", "-c"};
  std::vector<std::string> words;
  if (given->is_string()) {
    const std::string text = fields.RequiredText("shell");
    for (const std::string_view word : Split(text, ' ')) {
      if (!word.empty()) words.emplace_back(word);
    }
  } else {
    words = fields.Texts("shell");
  }
  if (words.empty()) fields.Refuse("shell", "a program and its options, such as bash -lc");
  return words;
}

}  // namespace

bool SandboxSpec::HasLabels(const Labels& wanted) const {
  return std::ranges::includes(labels, wanted);
}

std::string UserOf(const SandboxSpec& spec) {
  return spec.process.user.value_or(spec.machine.environment.defaults.user.value_or(""));
}

std::string ScopedKey(const std::string& project, const std::string& key) {
  return project + '/' + key;
}

NetworkPolicy ReadNetworkOptions(Fields& fields) {
  return {fields.Choice("network", {"none", "public"}) == "public", fields.Texts("allow")};
}

ProcessOptions ReadProcessOptions(Fields& fields) {
  ProcessOptions options{.variables = fields.TextMap("env"),
                         .directory = fields.Text("workdir", PATH_MAX),
                         .user = fields.Text("user", kMaxKeyBytes)};
  if (options.directory && !options.directory->starts_with('/')) {
    fields.Refuse("workdir", "an absolute path");
  }
  return options;
}

void PutProcessOptions(Json& object, const ProcessOptions& options) {
  if (!options.variables.empty()) object["env"] = options.variables;
  PutIfSet(object, "workdir", options.directory);
  PutIfSet(object, "user", options.user);
}

SandboxSpec ReadSandboxOptions(Fields& fields, const Limits& usual) {
  SandboxSpec spec{.environment = fields.RequiredText("environment"),
                   .shell = ReadShell(fields),
                   .process = ReadProcessOptions(fields)};
  ParseEnvironment(spec.environment);
  spec.machine.limits = ReadLimits(fields.Object("limits"), usual);
  if (fields.Choice("cpu_class", {"best-effort", "latency"}) == "latency") {
    spec.machine.cpu_class = CpuClass::kLatency;
  }
  spec.machine.network = ReadNetworkOptions(fields);
  spec.machine.system = ReadSystemSettings(fields);
  spec.machine.profile_from = fields.Text("profile_from");
  return spec;
}

SandboxSpec ReadCreateRequest(Fields& fields, const Limits& usual) {
  SandboxSpec spec = ReadSandboxOptions(fields, usual);
  spec.backend = fields.Text("backend").value_or("container");
  spec.key = fields.Text("key", kMaxKeyBytes);
  spec.labels = fields.TextMap("labels");
  spec.ttl = fields.Seconds("ttl_seconds");
  spec.machine.record_profile = fields.Flag("record_profile");
  spec.machine.disk_image = fields.Text("disk_image", PATH_MAX);
  if (spec.machine.disk_image && !spec.machine.disk_image->starts_with('/')) {
    fields.Refuse("disk_image", "an absolute path in the environment");
  }
  Json options = OptionsOf(spec);
  const Json* limits = fields.Any("limits");
  options["limits"] = limits != nullptr ? *limits : Json::object();
  spec.options_digest = Sha256(ToText(options)).Hex().substr(0, kOptionsDigestLength);
  return spec;
}

void RequireSameOptions(const SandboxSpec& asked, const SandboxSpec& earlier) {
  // Equal requests match, even if the node's defaults or the sandbox's network have changed since.
  if (asked.options_digest == earlier.options_digest) return;
  Json had = OptionsOf(earlier);
  if (asked.machine.system.hostname.empty()) had.erase("hostname");
  std::set<std::string> names;
  for (const Json& change : Json::diff(had, OptionsOf(asked))) {
    const std::string path = change.at("path");
    names.emplace(Split(path, '/').at(1));
  }
  if (names.empty()) return;
  Fail(ErrorKind::kConflict,
       "the key '{}' belongs to sandbox {}, a {} of {}, which differs in {}; choose a new key",
       Excerpt(asked.key.value_or("")), earlier.id, earlier.backend, Excerpt(earlier.environment),
       Join({names.begin(), names.end()}, ", "));
}

void CheckSize(const SandboxSpec& spec) {
  if (ToText(Describe(spec)).size() <= kMaxOptionBytes) return;
  Fail(ErrorKind::kUsage,
       "a sandbox's labels, variables and other options may take at most {} in all",
       FormatSize(kMaxOptionBytes));
}

Json Describe(const SandboxSpec& spec) {
  const MachineSpec& machine = spec.machine;
  Json object;
  object["id"] = spec.id;
  if (!spec.project.empty()) object["project"] = spec.project;
  object["backend"] = spec.backend;
  object["environment"] = spec.environment;
  object["pinned_environment"] = machine.environment.names;
  Json& layers = object["layers"] = Json::array();
  for (const LayerRef& layer : machine.environment.layers) layers.push_back(layer.ToString());
  Json& limits = object["limits"];
  limits["memory_bytes"] = machine.limits.memory_bytes;
  limits["cpus"] = machine.limits.cpus;
  limits["pids"] = machine.limits.pids;
  limits["disk_bytes"] = machine.limits.disk_bytes;
  limits["output_bytes"] = machine.limits.output_bytes;
  object["cpu_class"] = machine.cpu_class == CpuClass::kLatency ? "latency" : "best-effort";
  object["network"] = machine.network.is_public ? "public" : "none";
  object["allow"] = machine.network.allow;
  object["record_profile"] = machine.record_profile;
  PutIfSet(object, "profile_from", machine.profile_from);
  PutIfSet(object, "disk_image", machine.disk_image);
  PutSystemSettings(object, machine.system);
  if (!spec.options_digest.empty()) object["options_digest"] = spec.options_digest;
  object["shell"] = spec.shell;
  PutProcessOptions(object, spec.process);
  PutIfSet(object, "key", spec.key);
  object["labels"] = spec.labels;
  if (spec.ttl) object["ttl_seconds"] = std::chrono::duration<double>(*spec.ttl).count();
  object["created_at"] = spec.created_at;
  PutIfSet(object, "forked_from", spec.forked_from);
  return object;
}

SandboxSpec ReadDescription(const Json& description) {
  Fields fields(description, "the sandbox");
  SandboxSpec spec = ReadCreateRequest(fields, {});
  spec.options_digest = fields.Text("options_digest").value_or("");
  spec.id = fields.RequiredText("id");
  spec.project = fields.Text("project").value_or("");
  spec.created_at = fields.RequiredText("created_at");
  spec.forked_from = fields.Text("forked_from");
  return spec;
}

}  // namespace dsec
