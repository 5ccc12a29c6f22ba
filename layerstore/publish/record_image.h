// Writes the index that leads from an OCI image's chain IDs to layers.
#pragma once

#include "layerstore/read/chain_index.h"

namespace dsec {

// Whether the store's index has all of `image` already.
bool HasImage(ObjectStore& store, const IndexedImage& image);

// All layers of `image` must be in the store. If two writers record different images of one stack
// at once, one may be lost until it is recorded again.
void RecordImage(ObjectStore& store, const IndexedImage& image);

}  // namespace dsec
