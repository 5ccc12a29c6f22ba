// Turns one layer into the tar of an OCI layer.
#pragma once

#include "builder/export/tar_stream.h"

namespace dsec {

class LayerTar {
 public:
  // Plans the tar for the layer at `index` of `tree`, which must outlive this object. The image
  // starts at the layer `first`. No file data is read.
  LayerTar(const StoredTree& tree, size_t first, size_t index);

  const StoredLayer& layer() const { return layer_; }
  // Equal variants give equal tars.
  Digest Variant() const;
  void Write(TarStream::Options options) const;

 private:
  const StoredLayer& layer_;
  // The implied directories that the tar must list, with the attributes that they show.
  std::map<ErofsReader::InodeNumber, Attributes> listed_;
};

}  // namespace dsec
