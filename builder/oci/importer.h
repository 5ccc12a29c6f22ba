// Converts container images to layers, and publishes each image as an environment.
#pragma once

#include <functional>

#include "base/claims.h"
#include "builder/layer/build.h"
#include "builder/oci/image.h"
#include "layerstore/core/environment.h"
#include "layerstore/publish/chunk_exchange.h"
#include "layerstore/read/chunk_checker.h"

namespace dsec {

struct ImportOptions {
  LayerRef tag;  // An env/NAME. The image's layers are named under base/NAME.
  bool force = false;
  bool fresh = false;  // Converts every layer again.
  Path index_copies;   // As in BuildOptions.
  unsigned threads = 1;
  // The layers of the store that the image's first layers were exported from. They stay as they
  // are.
  std::vector<LayerRef> known;
  bool indexed = true;  // Adds the image to the chain index.
  // Called often, on the caller's thread, with this image's totals. It may throw to stop.
  std::function<void(const BuildProgress&)> on_progress;
};

struct ImportResult {
  Digest digest;  // The digest of the environment.
  size_t image_layers = 0;
  size_t converted = 0;  // The rest were already in the store, and were not read.
  size_t layers = 0;     // The layers left after small ones were merged.
};

// Safe for concurrent use. If several images have a layer in common, one import converts it while
// the others wait. Layers that are converted at the same time share their chunks.
class Importer {
 public:
  explicit Importer(std::shared_ptr<ObjectStore> store)
      : store_(std::move(store)), checker_(*store_) {}

  // If this throws, no name has changed. Finished layers stay in the store for the next attempt.
  ImportResult Import(const Image& image, const ImportOptions& options);

  // Returns a registry's manifest, if an earlier import kept it.
  std::optional<std::string> FindManifest(const Digest& digest) const;
  // Whether the store has all of these layers, as an import would leave them.
  bool HasWhole(const Environment& environment);

 private:
  const std::shared_ptr<ObjectStore> store_;
  ChunkChecker checker_;
  ChunkExchange exchange_;

  Claims<Digest> converting_;
};

}  // namespace dsec
