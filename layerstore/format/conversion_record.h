#pragma once

#include <map>
#include <string>
#include <vector>

#include "layerstore/core/codec.h"

namespace dsec {

// What one layer of a container image was converted to. Losing it costs only a download.
struct ConversionRecord {
  static constexpr ObjectType kType{"im", "record of conversions"};

  struct Variant {
    uint64_t recipe = 0;
    Digest layer;
    std::map<std::string, std::string> answers;  // Of the layers below; see LowerTree.
    static void Fields(auto& self, auto& visit) { visit(self.recipe, self.layer, self.answers); }
  };

  Digest diff_id;
  std::vector<Variant> variants;  // Newest first.

  static void Fields(auto& self, auto& visit) { visit(self.diff_id, self.variants); }
};

}  // namespace dsec
