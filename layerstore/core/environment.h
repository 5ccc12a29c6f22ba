#pragma once

#include <string>
#include <vector>

#include "layerstore/core/codec.h"
#include "layerstore/core/names.h"
#include "layerstore/core/process_defaults.h"

namespace dsec {

// A list of layers, each pinned by digest. Its own digest is the SHA-256 of Encode().
struct Environment {
  static constexpr ObjectType kType{"en", "environment", 2};

  // As OCI spells it, such as "amd64". Empty for a list of bare layers, which runs anywhere.
  std::string architecture;
  std::vector<LayerRef> layers;  // Bottom first.
  ProcessDefaults defaults;
  // The configuration of the container image that it came from, as JSON, or else empty.
  std::string image_configuration;
  // The project that committed it, or empty for the operator. Stack() does not pass it on.
  std::string project;

  // In the first version of the format if that can hold it, so that its digest stays what it was.
  std::string Encode() const;
  static Environment Decode(std::string_view object);

  // Puts `upper` on top. A layer that then stands twice keeps only its upper place, which shows
  // the same tree and is all that overlayfs allows.
  void Stack(const Environment& upper);

  std::vector<Digest> LayerDigests() const;
};

std::string_view HostArchitecture();

}  // namespace dsec
