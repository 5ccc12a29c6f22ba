#pragma once

#include <string>
#include <vector>

#include "layerstore/codec.h"
#include "layerstore/names.h"
#include "layerstore/process_defaults.h"

namespace dsec {

// A list of layers, each pinned by digest. Its own digest is the SHA-256 of Encode().
struct Environment {
  static constexpr ObjectType kType{"en", "environment"};

  // As OCI spells it, such as "amd64". Empty for a list of bare layers, which runs anywhere.
  std::string architecture;
  std::vector<LayerRef> layers;  // Bottom first.
  ProcessDefaults defaults;

  std::string Encode() const;
  static Environment Decode(std::string_view object);

  // Puts `upper` on top. A layer that then stands twice keeps only its upper place, which shows
  // the same tree and is all that overlayfs allows.
  void Stack(const Environment& upper);

  std::vector<Digest> LayerDigests() const;

  static void Fields(auto& self, auto& visit) {
    visit(self.architecture, self.layers, self.defaults);
  }
};

std::string_view HostArchitecture();

}  // namespace dsec
