// Puts other layers in the place of some of an environment's.
#pragma once

#include "layerstore/core/environment.h"

namespace dsec {

// Whether `environment` has all the layers of `part`, next to each other and in their order.
bool Holds(const Environment& environment, const Environment& part);

// Returns `environment`, which must hold `old`, as if it had been composed with `fresh` in its
// place. A default that differs from `old`'s was set on purpose, and stays.
Environment Replaced(const Environment& environment, const Environment& old,
                     const Environment& fresh);

}  // namespace dsec
