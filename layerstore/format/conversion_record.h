// The stored record of which layer an image layer was converted to.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "layerstore/core/codec.h"

namespace dsec {

// Losing a record costs only another download.
struct ConversionRecord {
  static constexpr ObjectType kType{"im", "record of conversions"};

  struct Variant {
    uint64_t recipe = 0;
    Digest layer;
    // What the conversion saw of the lower layers; see LowerTree.
    std::map<std::string, std::string> answers;
    static void Fields(auto& self, auto& visit) { visit(self.recipe, self.layer, self.answers); }
  };

  Digest diff_id;
  std::vector<Variant> variants;  // Newest first.

  static void Fields(auto& self, auto& visit) { visit(self.diff_id, self.variants); }
};

}  // namespace dsec
