// The store's records of damaged packs. Writers do not reuse chunks from such a pack, and a writer
// that has the lost chunks repairs the layers that need them.
#pragma once

#include <map>
#include <set>

#include "layerstore/backends/object_store.h"
#include "layerstore/format/pack.h"

namespace dsec {

// Each damaged pack, with those of its chunks that are known to be lost and not yet mended.
using PackDamage = std::map<PackId, std::set<Digest>>;

PackDamage ReadDamage(ObjectStore& store);

// Adds to the records, if the store is writable. A wrong record costs only space.
void RecordDamage(ObjectStore& store, const PackDamage& found) noexcept;

// Records that no layer needs these lost copies any more. Their packs stay marked as damaged.
void RecordMended(ObjectStore& store, const PackDamage& mended) noexcept;

}  // namespace dsec
