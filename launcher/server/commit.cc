#include "launcher/server/commit.h"

#include "base/text.h"
#include "launcher/server/layer_tool.h"

namespace dsec {
namespace {

constexpr int kSourceDescriptor = 3;
constexpr size_t kMaxPaths = 1000;
// They become arguments, for which Linux has 2 MiB by default.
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

}  // namespace

CommitRequest ReadCommitRequest(Fields& fields) {
  CommitRequest request{LayerRef::ParseTag(fields.RequiredText("name")), ReadPaths(fields, "only"),
                        ReadPaths(fields, "exclude"), fields.Flag("force")};
  // A list that came out empty must not hand a grader the whole disk.
  if (request.only.empty() && fields.Any("only") != nullptr) {
    fields.Refuse("only", "at least one path, or left out to commit everything");
  }
  if (request.name.kind() != Kind::kSnapshot && request.name.kind() != Kind::kEnvironment) {
    fields.Refuse("name", "snapshot/NAME:VERSION or env/NAME:VERSION");
  }
  fields.ExpectNoMore();
  return request;
}

Json Commit(Sandbox& sandbox, const CommitRequest& request, const MountOptions& node) {
  const std::string& below = sandbox.spec().machine.environment.names;
  const std::string name = request.name.ToString();
  LayerRef stored = LayerRef::ParseTag("snapshot" + name.substr(name.find('/')));
  const auto publish = [&](const char* action, const LayerRef& as,
                           std::vector<std::string> arguments, const SpawnOptions& options) {
    if (request.force) arguments.emplace_back("--force");
    return PublishLayer(node, action, as, std::move(arguments), options);
  };
  Json reply;
  sandbox.WithMachine([&](Machine& machine) {
    machine.WithWritableLayer([&](const WritableLayer& layer) {
      std::vector<std::string> arguments = {
          layer.inner_path.empty() ? "-" : PathOfFd(kSourceDescriptor) / layer.inner_path,
          "--from-upper", "--on=" + below};
      for (const std::string& path : request.only) arguments.push_back("--only=" + path);
      for (const auto& paths : {request.exclude, layer.ours}) {
        for (const std::string& path : paths) arguments.push_back("--omit=" + path);
      }
      stored =
          publish("build", stored, arguments,
                  {.descriptors = {{layer.inner_path.empty() ? 0 : kSourceDescriptor, layer.fd}}});
    });
    std::string environment = below + "," + stored.ToString();
    if (request.name.kind() == Kind::kEnvironment) {
      stored = publish("compose", request.name, {environment}, {});
      environment = stored.ToString();
    }
    reply["name"] = name;
    reply["digest"] = stored.digest()->ToString();
    reply["environment"] = environment;
    Json record;
    record["snapshot"] = reply;
    sandbox.log().Append("committed", record);
  });
  return reply;
}

}  // namespace dsec
