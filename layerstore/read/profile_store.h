// Reading and writing the profiles that a store keeps for its layers.
#pragma once

#include "layerstore/backends/store_list.h"
#include "layerstore/core/environment.h"
#include "layerstore/format/profile.h"

namespace dsec {

// Where the profile of this very layer lies, and that of its name.
std::vector<std::string> ProfileKeys(const LayerRef& layer);
// What is absent or damaged counts as empty, but an outage or a newer format throws.
Profile ReadProfileAt(ObjectStore& store, const std::string& key);
// The profile of this very layer, filled from that of its name, which its other versions share.
// What is absent or damaged counts as empty. `layer` is pinned.
Profile ReadProfile(ObjectStore& store, const LayerRef& layer);

// Puts `newer` in front in both of the layer's profiles.
void AddToProfile(ObjectStore& store, const LayerRef& layer, const Profile& newer);

// What `lender`'s layers can give `borrower`: the profiles of those of its kind, or else of all.
Profile BorrowProfile(ObjectStore& store, const Environment& lender, const LayerRef& borrower);

}  // namespace dsec
