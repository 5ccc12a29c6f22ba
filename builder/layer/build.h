// Building one layer and publishing it.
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
  uint64_t written_bytes = 0;  // To new packs.
};

struct BuildOptions {
  LayerRef tag;
  // A directory, a tar, an EROFS image, or "-" for a tar on standard input.
  std::string source;
  std::string prefix;
  // The environment that the layer is for. A snapshot will stand on no other.
  std::vector<LayerRef> on;
  // The source is an overlayfs writable layer that was mounted on `on`.
  bool from_upper = false;
  // What is kept of a writable layer.
  PathSelection selection;
  SourceRules rules;
  // The project that it is for, which alone may then start or replace it through a server.
  std::string project;
  // Moves a version that has other content.
  bool force = false;
  // Reuses nothing that the store has.
  bool fresh = false;
  // Where this machine keeps its copies of stores' indexes. If empty, it keeps none.
  Path index_copies;
  unsigned threads = 1;
  // Called often, on the caller's thread. It may throw to stop the build.
  std::function<void(const BuildProgress&)> on_progress;
};

// Publishes to the first of `stores`. If it throws, no name has changed.
Digest BuildLayer(const StoreList& stores, const BuildOptions& options);

}  // namespace dsec
