// A container image, wherever it comes from.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "builder/tar/byte_stream.h"
#include "layerstore/core/digest.h"
#include "layerstore/core/process_defaults.h"

namespace dsec {

struct ImageLayer {
  // What the image's configuration says that the uncompressed tar hashes to.
  Digest diff_id;
  // Starts to read the layer's blob, compressed or not. Nothing is downloaded before this. The
  // stream throws, instead of ending, if the blob is cut short or does not match its own digest.
  // `tick` is called while it waits, and may throw to stop it.
  std::function<ByteStream(std::function<void()> tick)> open;
};

struct Image {
  std::string architecture;  // As OCI spells it.
  ProcessDefaults defaults;
  std::vector<ImageLayer> layers;  // Bottom first.
  std::vector<std::string> volumes;
  std::string configuration;  // JSON, without the list of layers.
};

}  // namespace dsec
