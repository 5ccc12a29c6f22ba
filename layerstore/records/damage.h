// A store's records of packs in which someone has found damage. No writer shares from such a pack,
// and whoever has the lost chunks mends the layers that need them.
#pragma once

#include <map>
#include <set>

#include "layerstore/backends/object_store.h"
#include "layerstore/format/pack.h"

namespace dsec {

// Each damaged pack, with those of its chunks that are known to be lost and not yet mended.
using PackDamage = std::map<PackId, std::set<Digest>>;

PackDamage ReadDamage(ObjectStore& store);

// Adds to the records, where the store can be written. A wrong record costs only space.
void RecordDamage(ObjectStore& store, const PackDamage& found) noexcept;

// Says that no layer needs these copies any more. Their packs stay on record.
void RecordMended(ObjectStore& store, const PackDamage& mended) noexcept;

}  // namespace dsec
