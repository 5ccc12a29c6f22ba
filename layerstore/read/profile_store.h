// Reading and writing the profiles that a store keeps for its layers.
#pragma once

#include "layerstore/backends/store_list.h"
#include "layerstore/core/environment.h"
#include "layerstore/format/profile.h"

namespace dsec {

// Returns the key of the profile for the layer's digest, and then the key of the profile for its
// name, if it has one.
std::vector<std::string> ProfileKeys(const LayerRef& layer);
// Returns an empty profile if the object is missing or damaged. Throws on an outage or a newer
// format.
Profile ReadProfileAt(ObjectStore& store, const std::string& key);
// Returns the profile for the layer's digest, extended with the profile for its name, which all
// versions of the layer share. A profile that cannot be read counts as empty. `layer` must have a
// digest.
Profile ReadProfile(ObjectStore& store, const LayerRef& layer);

// Adds the traces of `newer` at the front of both of the layer's profiles.
void AddToProfile(ObjectStore& store, const LayerRef& layer, const Profile& newer);

// Returns traces from the layers of `lender` for `borrower` to use. They come from the layers of
// the same kind as `borrower`, or from all layers if there is none of that kind.
Profile BorrowProfile(ObjectStore& store, const Environment& lender, const LayerRef& borrower);

}  // namespace dsec
