// A container image as the importer sees it, whatever its source.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "builder/tar/byte_stream.h"
#include "layerstore/core/digest.h"
#include "layerstore/core/process_defaults.h"

namespace dsec {

struct ImageLayer {
  // The digest of the uncompressed tar, according to the image's configuration.
  Digest diff_id;
  // Starts reading the layer's blob, which may be compressed. Nothing is downloaded before this
  // call. If the blob is cut short or does not match its own digest, the stream throws instead of
  // ending. `tick` is called while waiting, and may throw to stop the wait.
  std::function<ByteStream(std::function<void()> tick)> open;
};

struct Image {
  std::string architecture;  // As OCI spells it.
  ProcessDefaults defaults;
  std::vector<ImageLayer> layers;  // Bottom first.
  std::vector<std::string> volumes;
  std::vector<std::string> manifests;  // Those that a registry sent, and counted as pulls.
  std::string configuration;           // JSON, without the list of layers.
};

}  // namespace dsec
