// Finds the environments that hold a layer, for `users` and `replace`.
#pragma once

#include "layerstore/read/resolve.h"

namespace dsec {

struct NamedEnvironment {
  LayerRef name;  // With its digest, unless `error` is set.
  Environment environment;
  std::string error;  // Why it could not be read.
};

// Reads the environments that the names and patterns select, in order of name and without repeats.
std::vector<NamedEnvironment> ReadEnvironments(ObjectStore& store,
                                               const std::vector<std::string>& patterns);

// Resolves `text`. A layer whose name was removed lives on in its environments, so it is also
// looked for in `environments`.
Environment ResolveHeld(const std::string& text, const StoreList& stores,
                        const std::vector<NamedEnvironment>& environments);

}  // namespace dsec
