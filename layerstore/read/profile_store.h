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

// Changes the profile at `key` without losing what others write at the same time. `change` returns
// whether it changed anything, and may be called several times.
void UpdateProfile(ObjectStore& store, const std::string& key,
                   const std::function<bool(Profile&)>& change);

// Adds the traces of `newer` at the front of both of the layer's profiles.
void AddToProfile(ObjectStore& store, const LayerRef& layer, const Profile& newer);

// Returns the keys of the lists of lenders in which `trace` belongs. They are those of the first
// large files that it reads, and of those that it reads most.
std::vector<std::string> LenderKeys(const Trace& trace);
// A list that cannot be read counts as empty.
Lenders ReadLenders(ObjectStore& store, const std::string& key);
void AddLender(ObjectStore& store, const std::string& key, const Trace& trace);

// Returns traces from the layers of `lender` for `borrower` to use. They come from the layers of
// the same kind as `borrower`, or from all layers if there is none of that kind.
Profile BorrowProfile(ObjectStore& store, const Environment& lender, const LayerRef& borrower);

}  // namespace dsec
