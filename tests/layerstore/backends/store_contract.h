// What every kind of store owes its users. Each kind's tests run these.
#pragma once

#include "layerstore/backends/object_store.h"

namespace dsec {

// `writer` is a writable way to the same objects, or `store` itself.
void ExpectReadContract(ObjectStore& store, ObjectStore& writer);

// All of it, on an empty store. `other` is a second way to the same objects, as from another node.
void ExpectContract(ObjectStore& store, ObjectStore& other);

}  // namespace dsec
