#include "launcher/runtime/commit.h"

#include "base/text.h"
#include "launcher/agent/replace_file.h"
#include "launcher/runtime/layer_tool.h"
#include "layerstore/publish/publish.h"
#include "layerstore/read/commits.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/read/resolve.h"

namespace dsec {
namespace {

constexpr int kSourceDescriptor = 3;
constexpr size_t kMaxPaths = 1000;
// The paths become command-line arguments, for which Linux allows 2 MiB by default.
constexpr size_t kMaxPathBytes = 256 * kKiB;

std::vector<std::string> ReadPaths(Fields& fields, const std::string& name) {
  std::vector<std::string> paths = fields.Texts(name);
  if (paths.size() > kMaxPaths) fields.Refuse(name, fmt::format("at most {} paths", kMaxPaths));
  if (Join(paths, "").size() > kMaxPathBytes)
    fields.Refuse(name, fmt::format("at most {} in all", FormatSize(kMaxPathBytes)));
  for (const std::string& path : paths) {
    if (!path.starts_with('/') || path.size() >= PATH_MAX)
      fields.Refuse(name, "a list of absolute paths");
  }
  return paths;
}

// Returns `environment` with the sandbox's variables, directory and user as its defaults.
Environment WithOptionsOf(const SandboxSpec& sandbox, Environment environment) {
  const ProcessOptions& own = sandbox.process;
  // A PATH that the sandbox set is complete, so the layers must not add to it.
  if (own.variables.contains("PATH")) environment.defaults.path_additions.clear();
  environment.defaults.Apply(
      {.variables = own.variables, .directory = own.directory, .user = own.user});
  if (environment.architecture.empty()) environment.architecture = HostArchitecture();
  return environment;
}

// Whether the name is of a layer that goes on any environment.
bool IsReusable(const LayerRef& name) {
  return name.kind() == Kind::kToolkit || name.kind() == Kind::kWorkspace;
}

// Returns the name of the environment to publish, if one is needed. A layer cannot hold variables,
// a directory or a user, so a sandbox that sets any of them also gets an environment.
std::optional<LayerRef> NameOfEnvironment(const LayerRef& name, const ProcessOptions& own) {
  if (name.kind() == Kind::kEnvironment) return name;
  if (IsReusable(name) || (own.variables.empty() && !own.directory && !own.user)) return {};
  return LayerRef::ParseTag("env/" + name.ToString());
}

std::vector<std::string> ArgumentsToPack(const WritableLayer& layer, const CommitRequest& request) {
  std::vector<std::string> arguments = {
      layer.inner_path.empty() ? "-" : PathOfFd(kSourceDescriptor) / layer.inner_path,
      "--from-upper", fmt::format("--exclude={}*", agent::kUploadPrefix)};
  for (const std::string& path : request.only) arguments.push_back("--only=" + path);
  for (const auto& paths : {request.exclude, layer.backend_paths}) {
    for (const std::string& path : paths) arguments.push_back("--omit=" + path);
  }
  if (IsReusable(request.name) && !request.only.empty()) arguments.emplace_back("--with-lower");
  if (request.force) arguments.emplace_back("--force");
  return arguments;
}

}  // namespace

CommitRequest ReadCommitRequest(Fields& fields) {
  CommitRequest request{LayerRef::ParseTag(fields.RequiredText("name")), ReadPaths(fields, "only"),
                        ReadPaths(fields, "exclude"), fields.Flag("force")};
  // Refuse an empty list, so that a caller's mistake cannot hand a grader the whole disk.
  if (request.only.empty() && fields.Any("only") != nullptr) {
    fields.Refuse("only", "at least one path, or left out to commit everything");
  }
  if (request.name.kind() == Kind::kBase) {
    fields.Refuse("name", "KIND/NAME:VERSION, where KIND is snapshot, env, toolkit or workspace");
  }
  fields.ExpectNoMore();
  return request;
}

Json Commit(Sandbox& sandbox, const CommitRequest& request, const std::string& project,
            const MountOptions& node) {
  const std::string& below = sandbox.spec().machine.environment.names;
  const std::string name = request.name.ToString();
  LayerRef stored = IsReusable(request.name)
                        ? request.name
                        : LayerRef::ParseTag("snapshot" + name.substr(name.find('/')));
  const std::optional<LayerRef> whole = NameOfEnvironment(request.name, sandbox.spec().process);
  const StoreList stores = OpenStores(node.stores);
  RequireOwnTag(stores, stored, project);
  if (whole) RequireOwnTag(stores, *whole, project);
  Json reply;
  sandbox.WithMachine([&](Machine& machine) {
    sandbox.RequireNoFault(machine);
    machine.WithWritableLayer([&](const WritableLayer& layer) {
      std::vector<std::string> arguments = ArgumentsToPack(layer, request);
      arguments.push_back("--on=" + below);
      if (!project.empty()) arguments.push_back("--project=" + project);
      stored = BuildLayer(
          node, stored, arguments,
          {.descriptors = {{layer.inner_path.empty() ? 0 : kSourceDescriptor, layer.fd}}});
    });
    const Manifest manifest = ReadManifest(*stores.front(), *stored.digest());
    const auto record_as = [&](const LayerRef& pinned) {
      RecordCommit(*stores.front(), project,
                   {pinned, manifest.entry_count, manifest.unpacked_bytes, UnixSeconds()});
    };
    record_as(stored);
    std::string environment = below + "," + stored.ToString();
    if (whole) {
      Environment composed =
          WithOptionsOf(sandbox.spec(), Resolve(ParseEnvironment(environment), stores));
      composed.project = project;
      const LayerRef published =
          whole->PinnedTo(PublishEnvironment(*stores.front(), *whole, composed, request.force));
      record_as(published);
      environment = published.ToString();
      if (request.name.kind() == Kind::kEnvironment) stored = published;
    }
    reply["name"] = name;
    reply["digest"] = stored.digest()->ToString();
    reply["environment"] = environment;
    reply["entries"] = manifest.entry_count;
    reply["bytes"] = manifest.unpacked_bytes;
    Json record;
    record["snapshot"] = reply;
    sandbox.log().Append("committed", record);
  });
  return reply;
}

}  // namespace dsec
