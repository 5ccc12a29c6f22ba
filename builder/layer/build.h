// Builds one layer from a source and publishes it. Start here to follow a build.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/fd.h"
#include "builder/sources/path_selection.h"
#include "builder/sources/source_rules.h"
#include "layerstore/backends/store_list.h"
#include "layerstore/core/names.h"

namespace dsec {

struct BuildProgress {
  uint64_t entries = 0;
  uint64_t read_bytes = 0;
  uint64_t written_bytes = 0;  // Bytes written to new packs.
};

struct BuildOptions {
  LayerRef tag;
  // A directory, a tar, an EROFS image, or "-" for a tar on standard input.
  std::string source;
  // The directory of the layer in which the source's root is placed.
  std::string prefix;
  // The environment that the layer is built for. A snapshot can be mounted only on this
  // environment.
  std::vector<LayerRef> on;
  // The source is an overlayfs writable layer that was mounted on `on`.
  bool from_upper = false;
  // Which paths of a writable layer are kept.
  PathSelection selection;
  SourceRules rules;
  // If set, only this project may start or replace the layer through a server.
  std::string project;
  // Replaces the version even if it already exists with other content.
  bool force = false;
  // Stores every chunk again instead of reusing those in the store.
  bool fresh = false;
  // The directory for this machine's copies of deduplication indexes. If empty, no copy is kept.
  Path index_copies;
  unsigned threads = 1;
  // Called often, on the caller's thread. It may throw to stop the build.
  std::function<void(const BuildProgress&)> on_progress;
};

// Publishes the layer to the first of `stores` and returns its digest. If this throws, no name has
// changed.
Digest BuildLayer(const StoreList& stores, const BuildOptions& options);

}  // namespace dsec
