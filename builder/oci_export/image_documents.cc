#include "builder/oci_export/image_documents.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "builder/oci/image_sink.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

using nlohmann::json;

// Variables that the image had keep their order.
json VariablesOf(const ProcessDefaults& defaults, const json& earlier) {
  std::map<std::string, std::string> left = defaults.variables;
  if (!defaults.path_additions.empty()) left["PATH"] = defaults.WholePath();
  json variables = json::array();
  for (const std::string variable : earlier.is_array() ? earlier : json::array()) {
    if (const auto found = left.extract(variable.substr(0, variable.find('='))))
      variables.push_back(found.key() + "=" + found.mapped());
  }
  for (const auto& [name, value] : left) variables.push_back(fmt::format("{}={}", name, value));
  return variables;
}

json BlobDescriptor(const char* type, const Digest& digest, uint64_t size) {
  return {{"mediaType", type}, {"digest", digest.ToString()}, {"size", size}};
}

}  // namespace

std::string MakeImageConfig(const Environment& environment,
                            const std::vector<ExportRecord>& layers) {
  const ProcessDefaults& defaults = environment.defaults;
  if (!IsUtf8(
          Join({defaults.directory.value_or(""), defaults.user.value_or(""), defaults.WholePath()},
               "")) ||
      !std::ranges::all_of(defaults.variables,
                           [](const auto& pair) { return IsUtf8(pair.first + pair.second); })) {
    Fail(ErrorKind::kContent,
         "an image's settings must be UTF-8; compose the environment with such settings");
  }
  json image = environment.image_configuration.empty()
                   ? json::object()
                   : json::parse(environment.image_configuration);
  image["os"] = "linux";
  image["architecture"] =
      environment.architecture.empty() ? std::string(HostArchitecture()) : environment.architecture;
  json& config = image["config"];
  config["Env"] = VariablesOf(defaults, config["Env"]);
  if (defaults.directory) config["WorkingDir"] = *defaults.directory;
  if (defaults.user) config["User"] = *defaults.user;
  if (defaults.entrypoint) config["Entrypoint"] = *defaults.entrypoint;
  if (defaults.command) config["Cmd"] = *defaults.command;
  image["rootfs"]["type"] = "layers";
  for (const ExportRecord& layer : layers) {
    image["rootfs"]["diff_ids"].push_back(layer.diff_id.ToString());
    image["history"].push_back({{"created", image.value("created", "1970-01-01T00:00:00Z")},
                                {"created_by", "mkdsec-layer export " + layer.layer.ToString()}});
  }
  return image.dump();
}

std::string MakeImageManifest(const std::string& config, const std::vector<ExportRecord>& layers) {
  json manifest = {{"schemaVersion", 2},
                   {"mediaType", kManifestMediaType},
                   {"config", BlobDescriptor("application/vnd.oci.image.config.v1+json",
                                             Sha256(config), config.size())}};
  for (const ExportRecord& layer : layers) {
    manifest["layers"].push_back(
        BlobDescriptor("application/vnd.oci.image.layer.v1.tar+gzip", layer.blob, layer.size));
  }
  return manifest.dump();
}

}  // namespace dsec
