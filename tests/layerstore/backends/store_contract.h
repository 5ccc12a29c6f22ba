// Checks that every kind of ObjectStore must pass. Each kind's tests run them.
#pragma once

#include "layerstore/backends/object_store.h"

namespace dsec {

// `writer` is a writable store with the same objects, or `store` itself.
void ExpectReadContract(ObjectStore& store, ObjectStore& writer);

// Runs all checks on an empty store. `other` reaches the same objects, as another node would.
void ExpectContract(ObjectStore& store, ObjectStore& other);

}  // namespace dsec
