// An environment: the layers that a sandbox mounts, and the defaults for its commands.
#pragma once

#include <string>
#include <vector>

#include "layerstore/core/codec.h"
#include "layerstore/core/names.h"
#include "layerstore/core/process_defaults.h"

namespace dsec {

// Each layer is pinned by digest. The environment's own digest is the SHA-256 of Encode().
struct Environment {
  static constexpr ObjectType kType{"en", "environment", 2};

  // The OCI name, such as "amd64". It is empty for a bare list of layers, which runs anywhere.
  std::string architecture;
  std::vector<LayerRef> layers;  // Bottom first.
  ProcessDefaults defaults;
  // The configuration of the container image that it came from, as JSON, or else empty.
  std::string image_configuration;
  // The project that committed the environment, or empty for the operator. Stack() does not copy
  // it.
  std::string project;

  // Uses format version 1 when that can hold the environment, so that existing digests do not
  // change.
  std::string Encode() const;
  static Environment Decode(std::string_view object);

  // Puts `upper` on top. A layer that would then appear twice keeps only its upper position. That
  // shows the same tree, and overlayfs does not allow a layer twice.
  void Stack(const Environment& upper);

  std::vector<Digest> LayerDigests() const;
};

std::string_view HostArchitecture();

}  // namespace dsec
