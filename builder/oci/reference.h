// Parses image names in Docker's syntax.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "layerstore/core/digest.h"

namespace dsec {

// The registry of a name that has no host.
constexpr std::string_view kDefaultRegistry = "docker.io";

struct ImageReference {
  // [HOST[:PORT]/]REPOSITORY[:TAG][@sha256:…]. Anything else is a usage error. Every part of the
  // result is safe in a URL.
  static ImageReference Parse(std::string_view text);

  std::string registry;
  std::string repository;  // With "library/" where the default registry implies it.
  std::string tag;         // Empty only if there is a digest.
  std::optional<Digest> digest;

  // The repository without an implied "library/".
  std::string ShortRepository() const;

  bool operator==(const ImageReference&) const = default;
};

// Returns `host` in lower case. The default registry's aliases become kDefaultRegistry.
std::string CanonicalRegistry(std::string_view host);
// The host that serves `registry`'s API.
std::string ApiHost(const std::string& registry);
// The name under which `docker login` keeps its credentials.
std::string LoginName(const std::string& registry);

bool IsRegistryHost(std::string_view text);
bool IsRepository(std::string_view text);
std::string LowerCase(std::string_view text);

}  // namespace dsec
