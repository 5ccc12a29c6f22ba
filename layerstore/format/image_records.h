// The stored records that connect container images with layers. Losing one costs only a download.
#pragma once

#include <string>
#include <vector>

#include "layerstore/core/codec.h"

namespace dsec {

// Says which layers show the same tree as the OCI layers with this chain ID. Only someone who has
// checked those layers' digests against their content may write it.
struct ChainEntry {
  static constexpr ObjectType kType{"ch", "entry of the chain index"};

  Digest chain;
  std::vector<LayerRef> layers;  // Bottom first, each with its digest.

  static void Fields(auto& self, auto& visit) { visit(self.chain, self.layers); }
};

// Lists the images that a stack of layers was imported from or exported as. Their chain entries are
// kept and synced along with that stack.
struct StackRecord {
  static constexpr ObjectType kType{"sk", "record of a stack's images"};

  std::vector<Digest> layers;
  // Newest first. An image is the chain ID at each of its OCI layers, bottom first.
  std::vector<std::vector<Digest>> images;

  static void Fields(auto& self, auto& visit) { visit(self.layers, self.images); }
};

// Describes the OCI layer that an export made of a layer, so that the next export can ask a
// registry for it without reading the layer.
struct ExportRecord {
  static constexpr ObjectType kType{"ex", "record of an export"};

  Digest variant;  // Covers everything that decides the tar's bytes.
  Digest layer;
  Digest diff_id;
  Digest blob;
  uint64_t size = 0;
  std::vector<std::string> repositories;  // HOST/REPOSITORY, where the blob was last pushed.

  static void Fields(auto& self, auto& visit) {
    visit(self.variant, self.layer, self.diff_id, self.blob, self.size, self.repositories);
  }
};

// Keeps a registry's manifest for as long as its image is kept, so that it is pulled only once.
struct PullRecord {
  static constexpr ObjectType kType{"pl", "record of a pull"};

  Digest environment;
  std::string manifest;

  static void Fields(auto& self, auto& visit) { visit(self.environment, self.manifest); }
};

// Says which environment came of building a Dockerfile with this input.
struct BuildRecord {
  static constexpr ObjectType kType{"bd", "record of a build"};

  Digest fingerprint;
  Digest environment;
  uint64_t image_layers = 0;

  static void Fields(auto& self, auto& visit) {
    visit(self.fingerprint, self.environment, self.image_layers);
  }
};

}  // namespace dsec
