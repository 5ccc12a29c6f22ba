// Checks and measures what DSec needs of a store's objects. Each function returns what it measured,
// or throws.
#pragma once

#include "layerstore/backends/object_store.h"

namespace dsec {

// These write under "check/". `reader` must be the same store, reached in another way.
std::string CheckCreateOnce(const std::string& location);
std::string CheckSecondReader(ObjectStore& writer, ObjectStore& reader);
std::string CheckListing(ObjectStore& store);

// `bytes` are those of the object `key`.
std::string CheckRanges(ObjectStore& store, const std::string& key, std::string_view bytes);
std::string MeasureLatency(ObjectStore& store, const std::string& key, uint64_t size);
std::string MeasureBandwidth(ObjectStore& store, const std::string& key, uint64_t size);

}  // namespace dsec
