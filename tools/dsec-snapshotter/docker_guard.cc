#include "tools/dsec-snapshotter/docker_guard.h"

#include <nlohmann/json.hpp>
#include <sstream>

#include "base/files.h"
#include "base/process.h"
#include "base/socket.h"
#include "base/text.h"
#include "builder/oci/reference.h"
#include "launcher/http/server.h"
#include "launcher/http/url.h"

namespace dsec {
namespace {

using nlohmann::json;

const Path kPluginSocket = "/run/docker/plugins/dsec.sock";
// Docker passes on the bodies of its requests and responses.
constexpr size_t kMaxQuestionBytes = 256 * kMiB;

// Returns the images that a request of Docker's API saves or pushes.
std::vector<std::string> ImagesSentBy(const std::string& uri) {
  http::Target target;
  BestEffort([&] { target = http::Target::Parse(uri); });
  std::vector<std::string>& path = target.path;
  if (!path.empty() && path.front().starts_with("v1")) path.erase(path.begin());
  if (path.size() < 2 || path.front() != "images" ||
      (path.back() != "get" && path.back() != "push"))
    return {};
  std::vector<std::string> names;
  if (path.size() > 2) names.push_back(Join({path.begin() + 1, path.end() - 1}, "/"));
  for (const auto& [key, value] : target.query) {
    if (key == "names") names.push_back(value);
    if (key == "tag" && !value.empty() && !names.empty()) names.front() += ":" + value;
  }
  return names;
}

// Whether Docker may take `asked` to mean the image that containerd lists with this name and
// digest.
bool MayMean(const std::string& asked, const std::string& name, const std::string& digest) {
  bool means = digest.starts_with(asked) || digest.starts_with("sha256:" + asked);
  BestEffort([&] {
    const ImageReference wanted = ImageReference::Parse(asked);
    const ImageReference listed = ImageReference::Parse(name);
    // A name without a tag means every tag.
    const bool same_version = wanted.digest
                                  ? wanted.digest->ToString() == digest
                                  : wanted.tag == listed.tag || !asked.ends_with(":" + wanted.tag);
    means = means || (wanted.registry == listed.registry &&
                      wanted.repository == listed.repository && same_version);
  });
  return means;
}

void RequireAllLayers(const std::vector<std::string>& images) {
  const CommandResult listed = RunCommand({"ctr", "--namespace", "moby", "images", "check"});
  if (listed.status != 0) {
    Fail(
        "cannot ask containerd whether it has the image's layers ({}); set CONTAINERD_ADDRESS for "
        "dsec-snapshotter",
        Trim(listed.err));
  }
  for (const std::string_view line : Split(listed.out, '\n')) {
    std::string name;
    std::string type;
    std::string digest;
    std::string state;
    std::istringstream(std::string(line)) >> name >> type >> digest >> state;
    const auto means_it = [&](const std::string& asked) { return MayMean(asked, name, digest); };
    if (state != "incomplete" || std::ranges::none_of(images, means_it)) continue;
    Fail(
        "{} has layers that DSec serves and Docker never downloaded; download them with `ctr -n "
        "moby "
        "content fetch IMAGE`, for the image that you pulled, and try again",
        name);
  }
}

json AnswerDocker(const Snapshotter& snapshotter, const std::string& call,
                  const std::string& body) {
  if (call == "Plugin.Activate") return {{"Implements", {"authz"}}};
  if (call != "AuthZPlugin.AuthZReq") return {{"Allow", true}};
  try {
    const std::vector<std::string> images = ImagesSentBy(json::parse(body).value("RequestUri", ""));
    if (!images.empty() && std::ranges::any_of(snapshotter.List({}), &Snapshot::is_lazy))
      RequireAllLayers(images);
    return {{"Allow", true}};
  } catch (const Error& error) {
    return {{"Allow", false}, {"Msg", Printable(error.what())}};
  }
}

}  // namespace

Cleanup ServeDockerGuard(const Snapshotter& snapshotter) {
  MakeDirectories(kPluginSocket.parent_path(), 0700);
  if (ConnectTo(kPluginSocket)) Fail("another program serves {}", kPluginSocket.native());
  auto server = std::make_shared<http::Server>(http::ServerOptions{.listen = kPluginSocket});
  server->Start([&snapshotter](http::Exchange& exchange) {
    const json answer =
        AnswerDocker(snapshotter, Join(exchange.path(), "/"), exchange.ReadBody(kMaxQuestionBytes));
    exchange.Reply(200, "application/json", answer.dump());
  });
  return Cleanup([server = std::move(server)]() mutable { server.reset(); });
}

}  // namespace dsec
