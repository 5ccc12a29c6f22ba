#include "layerstore/environment.h"

#include <algorithm>

#include "base/error.h"

namespace dsec {

void ProcessDefaults::Apply(const ProcessDefaults& later) {
  for (const auto& [name, value] : later.variables) variables[name] = value;
  for (const std::string& addition : later.path_additions) {
    if (std::ranges::count(path_additions, addition) == 0) path_additions.push_back(addition);
  }
  if (later.directory) directory = later.directory;
  if (later.user) user = later.user;
  if (later.entrypoint) entrypoint = later.entrypoint;
  if (later.command) command = later.command;
}

std::string Environment::Encode() const { return Header(kType) + EncodeFields(*this); }

Environment Environment::Decode(std::string_view object) {
  auto environment = DecodeFields<Environment>(AfterHeader(kType, object), kType.name);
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
    Fail("an environment for {} cannot stand on one for {}; choose ones that agree",
         upper.architecture, architecture);
  }
  for (const LayerRef& layer : upper.layers) {
    std::erase_if(layers, [&](const LayerRef& lower) { return lower.digest() == layer.digest(); });
    layers.push_back(layer);
  }
  if (layers.size() > kMaxLayers) {
    Fail("{} layers are more than the limit of {}; merge some", layers.size(), kMaxLayers);
  }
  defaults.Apply(upper.defaults);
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
