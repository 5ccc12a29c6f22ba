#include "layerstore/core/environment.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr ObjectType kFirstEnvironmentType{Environment::kType.tag, Environment::kType.name, 1};

}  // namespace

void ProcessDefaults::Apply(const ProcessDefaults& later) {
  for (const auto& [name, value] : later.variables) variables[name] = value;
  for (const std::string& addition : later.path_additions) {
    // A directory that is prepended again must move to the front.
    if (addition.ends_with(':')) std::erase(path_additions, addition);
    if (std::ranges::count(path_additions, addition) == 0) path_additions.push_back(addition);
  }
  // Keep appended directories before prepended ones, so that equal PATHs encode to equal bytes.
  std::ranges::stable_partition(path_additions, [](auto& added) { return !added.ends_with(':'); });
  if (later.directory) directory = later.directory;
  if (later.user) user = later.user;
  if (later.entrypoint) entrypoint = later.entrypoint;
  if (later.command) command = later.command;
}

std::vector<std::string> ProcessDefaults::PathFront() const {
  std::vector<std::string> front;
  for (const std::string& addition : path_additions) {
    if (addition.ends_with(':')) front.emplace(front.begin(), addition, 0, addition.size() - 1);
  }
  return front;
}

std::vector<std::string> ProcessDefaults::PathBack() const {
  std::vector<std::string> back = path_additions;
  std::erase_if(back, [](const std::string& addition) { return addition.ends_with(':'); });
  return back;
}

std::string ProcessDefaults::WholePath() const {
  const auto own = variables.find("PATH");
  const std::string middle = own != variables.end()
                                 ? own->second
                                 : "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
  std::vector<std::string> directories = PathFront();
  // Skip an empty PATH, because an empty entry would mean the working directory.
  if (!middle.empty()) directories.push_back(middle);
  std::ranges::move(PathBack(), std::back_inserter(directories));
  return Join(directories, ":");
}

std::string Environment::Encode() const {
  Encoder encoder;
  encoder(architecture, layers, defaults);
  if (image_configuration.empty() && project.empty() && defaults.PathFront().empty())
    return Header(kFirstEnvironmentType) + encoder.Take();
  encoder(image_configuration, project);
  return Header(kType) + encoder.Take();
}

Environment Environment::Decode(std::string_view object) {
  Environment environment;
  Decoder decoder(AfterHeader(kType, object), kType.name);
  decoder(environment.architecture, environment.layers, environment.defaults);
  if (!object.starts_with(Header(kFirstEnvironmentType)))
    decoder(environment.image_configuration, environment.project);
  decoder.ExpectEnd();
  decoder.Require(environment.Encode() == object);  // Only the canonical encoding is valid.
  const auto is_pinned_layer = [](const LayerRef& ref) {
    return ref.digest() && ref.kind() != Kind::kEnvironment;
  };
  if (environment.layers.empty() || environment.layers.size() > kMaxLayers ||
      !std::ranges::all_of(environment.layers, is_pinned_layer)) {
    Fail(ErrorKind::kDamaged, "the environment's list of layers is malformed");
  }
  return environment;
}

void Environment::Stack(const Environment& upper) {
  if (architecture.empty()) architecture = upper.architecture;
  if (!upper.architecture.empty() && upper.architecture != architecture) {
    Fail(
        ErrorKind::kConflict,
        "an environment for {} cannot stand on one for {}; choose environments of one architecture",
        upper.architecture, architecture);
  }
  for (const LayerRef& layer : upper.layers) {
    std::erase_if(layers, [&](const LayerRef& lower) { return lower.digest() == layer.digest(); });
    layers.push_back(layer);
  }
  if (layers.size() > kMaxLayers) {
    Fail(ErrorKind::kConflict, "{} layers are more than the limit of {}; merge some", layers.size(),
         kMaxLayers);
  }
  defaults.Apply(upper.defaults);
  if (!upper.image_configuration.empty()) image_configuration = upper.image_configuration;
}

std::vector<Digest> Environment::LayerDigests() const {
  std::vector<Digest> digests;
  digests.reserve(layers.size());
  for (const LayerRef& layer : layers) digests.push_back(*layer.digest());
  return digests;
}

std::string_view HostArchitecture() {
#if defined(__x86_64__)
  return "amd64";
#elif defined(__aarch64__)
  return "arm64";
#elif defined(__riscv)
  return "riscv64";
#else
#error "name this architecture as OCI does"
#endif
}

}  // namespace dsec
