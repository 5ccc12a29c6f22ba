#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <set>

#include "base/cleanup.h"
#include "builder/layer/build.h"
#include "builder/oci/image.h"
#include "layerstore/publish/chunk_exchange.h"
#include "layerstore/read/chunk_checker.h"

namespace dsec {

struct ImportOptions {
  LayerRef tag;  // An env/ name. Its layers are called base/ and the same NAME.
  bool force = false;
  bool fresh = false;  // Converts every layer again.
  Path index_copies;   // As in BuildOptions.
  unsigned threads = 1;
  // Called often, on the caller's thread, with this image's totals. It may throw to stop.
  std::function<void(const BuildProgress&)> on_progress;
};

struct ImportResult {
  Digest digest;  // The environment's.
  size_t image_layers = 0;
  size_t converted = 0;  // Of those. The store had the others, which were not opened.
  size_t layers = 0;     // In the environment, after small ones were merged.
};

// Converts images and publishes them as environments. Safe for concurrent use: of several images
// with a layer in common, one converts it while the others wait, and layers that are converted
// side by side share their chunks.
class Importer {
 public:
  explicit Importer(std::shared_ptr<ObjectStore> store)
      : store_(std::move(store)), checker_(*store_) {}

  // If it throws, no name has changed. The layers that it had finished stay, for the next attempt.
  ImportResult Import(const Image& image, const ImportOptions& options);

 private:
  Cleanup Claim(const Digest& diff_id, const std::function<void()>& tick);

  const std::shared_ptr<ObjectStore> store_;
  ChunkChecker checker_;
  ChunkExchange exchange_;

  std::mutex mutex_;
  std::condition_variable released_;
  std::set<Digest> converting_;
};

}  // namespace dsec
