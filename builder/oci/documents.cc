#include "builder/oci/documents.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "builder/oci/json.h"

namespace dsec {
namespace {

using nlohmann::json;

constexpr size_t kMaxQuoted = 200;

template <typename Reader>
auto ReadDocument(std::string_view text, const std::string& what, const Reader& read) {
  try {
    return read(ParseJson(text));
  } catch (const Error& error) {
    throw error.Within(what);
  }
}

Digest ToDigest(const std::string& text) {
  Digest digest;
  if (!BestEffort([&] { digest = Digest::Parse(text); })) {
    Fail(ErrorKind::kDamaged, "'{}' is not a SHA-256 digest, the one kind that is supported",
         text.substr(0, kMaxQuoted));
  }
  return digest;
}

Platform ToPlatform(const json& object, const char* os, const char* architecture,
                    const char* variant) {
  const std::string system = TextAt(object, os);
  return Platform::Of(system.empty() ? "linux" : system, TextAt(object, architecture),
                      TextAt(object, variant));
}

Descriptor ToDescriptor(const json& object) {
  Descriptor descriptor{.digest = ToDigest(TextAt(object, "digest"))};
  if (!object.contains("size") || !object["size"].is_number_unsigned()) {
    Fail(ErrorKind::kDamaged, "the document gives no size for {}", descriptor.digest.ToString());
  }
  descriptor.size = object["size"].get<uint64_t>();
  if (const json& platform = ObjectAt(object, "platform"); !platform.empty()) {
    descriptor.platform = ToPlatform(platform, "os", "architecture", "variant");
  }
  const json& annotations = ObjectAt(object, "annotations");
  descriptor.tag = TextAt(annotations, "org.opencontainers.image.ref.name");
  descriptor.reference = TextAt(annotations, "io.containerd.image.name");
  return descriptor;
}

bool IsImageConfigType(const std::string& type) {
  return type.empty() || type == "application/vnd.oci.image.config.v1+json" ||
         type == "application/vnd.docker.container.image.v1+json" ||
         type == "application/octet-stream";  // Some early registry pushes have this type.
}

bool IsArtifact(const json& entry) {
  return TextAt(ObjectAt(entry, "platform"), "os") == "unknown" ||
         ObjectAt(entry, "annotations").contains("vnd.docker.reference.type") ||
         !IsImageConfigType(TextAt(entry, "artifactType"));
}

ImageManifest ToManifest(const json& document) {
  ImageManifest manifest;
  const json& config = ObjectAt(document, "config");
  if (document.contains("fsLayers")) {
    Fail("the image has Docker's schema 1, which is obsolete; convert it with `skopeo copy`");
  }
  // A document that is both an index and a manifest would be a different image to different tools.
  if (document.contains("manifests") != config.is_null()) {
    Fail(ErrorKind::kDamaged, "the document must have either 'manifests' or 'config'");
  }
  for (const json& entry : ArrayAt(document, "manifests")) {
    if (!IsArtifact(entry)) manifest.entries.push_back(ToDescriptor(entry));
  }
  if (config.is_null()) return manifest;

  if (const std::string type = TextAt(config, "mediaType"); !IsImageConfigType(type)) {
    Fail("this is not a container image, but a {}", type.substr(0, kMaxQuoted));
  }
  manifest.config = ToDescriptor(config);
  for (const json& layer : ArrayAt(document, "layers")) {
    const std::string type = TextAt(layer, "mediaType");
    if (!type.empty() && (type.find(".tar") == std::string::npos || type.ends_with("encrypted"))) {
      Fail("the image has a layer of type {}, which is not a readable tar",
           type.substr(0, kMaxQuoted));
    }
    manifest.layers.push_back(ToDescriptor(layer));
  }
  return manifest;
}

ProcessDefaults ToDefaults(const json& config) {
  ProcessDefaults defaults;
  for (const std::string& variable : TextsAt(config, "Env")) {
    const size_t equals = variable.find('=');
    if (equals == 0 || equals == std::string::npos) continue;
    defaults.variables[variable.substr(0, equals)] = variable.substr(equals + 1);
  }
  if (std::string text = TextAt(config, "WorkingDir"); !text.empty()) defaults.directory = text;
  if (std::string text = TextAt(config, "User"); !text.empty()) defaults.user = text;
  std::vector<std::string> entrypoint = TextsAt(config, "Entrypoint");
  std::vector<std::string> command = TextsAt(config, "Cmd");
  if (entrypoint.size() == 1 && entrypoint[0].empty()) entrypoint.clear();
  // Set both or neither. They form one argument vector, so neither may be combined with the other
  // half from a lower environment.
  if (!entrypoint.empty() || !command.empty()) {
    defaults.entrypoint = std::move(entrypoint);
    defaults.command = std::move(command);
  }
  return defaults;
}

std::vector<Digest> ToDigests(const std::vector<std::string>& texts) {
  std::vector<Digest> digests;
  digests.reserve(texts.size());
  for (const std::string& text : texts) digests.push_back(ToDigest(text));
  return digests;
}

// The fields that describe the image rather than its layers. Each has its name in a daemon's
// response, and then its name in an image configuration.
constexpr std::pair<const char*, const char*> kDescriptions[] = {
    {"Architecture", "architecture"}, {"Author", "author"},  {"Created", "created"}, {"Os", "os"},
    {"OsVersion", "os.version"},      {"Variant", "variant"}};

// Drops unset fields. Tools differ in whether they write those, and an image must get the same
// digest whichever tool it came from.
std::string ToCanonicalJson(const json& document) {
  json kept = {{"config", json::object()}};
  for (const auto& [unused, name] : kDescriptions) {
    if (std::string text = TextAt(document, name); !text.empty()) kept[name] = text;
  }
  for (const auto& setting : ObjectAt(document, "config").items()) {
    const json& value = setting.value();
    const bool is_set = value.is_string() ? !value.get<std::string>().empty() : !value.empty();
    if (is_set && value != false) kept["config"][setting.key()] = value;
  }
  return kept.dump();
}

ImageConfig ToConfig(const json& document) {
  const json& config = ObjectAt(document, "config");
  ImageConfig read{.platform = ToPlatform(document, "os", "architecture", "variant"),
                   .defaults = ToDefaults(config),
                   .diff_ids = ToDigests(TextsAt(ObjectAt(document, "rootfs"), "diff_ids"))};
  for (const auto& volume : ObjectAt(config, "Volumes").items())
    read.volumes.push_back(volume.key());
  read.whole = ToCanonicalJson(document);
  return read;
}

// A daemon reports the same configuration under different field names.
ImageConfig InspectionToConfig(const json& inspection) {
  json document = {{"config", ObjectAt(inspection, "Config")},
                   {"rootfs", {{"diff_ids", TextsAt(ObjectAt(inspection, "RootFS"), "Layers")}}}};
  for (const auto& [theirs, ours] : kDescriptions) document[ours] = TextAt(inspection, theirs);
  ImageConfig config = ToConfig(document);
  config.id = ToDigest(TextAt(inspection, "Id")).ToString();
  return config;
}

}  // namespace

ImageManifest ImageManifest::Parse(std::string_view text, const std::string& what) {
  return ReadDocument(text, what, ToManifest);
}

ImageConfig ImageConfig::Parse(std::string_view text, const std::string& what) {
  return ReadDocument(text, what, ToConfig);
}

ImageConfig ImageConfig::ParseInspection(std::string_view text, const std::string& what) {
  return ReadDocument(text, what, InspectionToConfig);
}

std::vector<SavedImage> SavedImage::ParseAll(std::string_view text, const std::string& what) {
  return ReadDocument(text, what, [](const json& document) {
    if (!document.is_array()) Fail(ErrorKind::kDamaged, "the document is not a list of images");
    std::vector<SavedImage> images;
    for (const json& entry : document) {
      images.push_back(
          {TextsAt(entry, "RepoTags"), TextAt(entry, "Config"), TextsAt(entry, "Layers")});
    }
    return images;
  });
}

std::string ServerMessage(std::string_view body) {
  std::string message;
  BestEffort([&] {
    const json document = ParseJson(body);
    const json& errors = ArrayAt(document, "errors");
    message = TextAt(errors.empty() ? document : errors.front(), "message");
  });
  return message.empty() ? "" : fmt::format(" ({})", message.substr(0, kMaxQuoted));
}

}  // namespace dsec
