#include "builder/oci/conversions.h"

#include "base/error.h"
#include "builder/recipe.h"
#include "layerstore/keys.h"
#include "layerstore/publish.h"

namespace dsec {
namespace {

// Nearly every tar converts alike on all bases, and has one.
constexpr size_t kMaxVariants = 16;

struct Conversions {
  static constexpr ObjectType kType{"im", "record of conversions"};

  struct Variant {
    uint64_t recipe = 0;
    Digest layer;
    LowerTree::Answers answers;
    static void Fields(auto& self, auto& visit) { visit(self.recipe, self.layer, self.answers); }
  };

  Digest diff_id;
  std::vector<Variant> variants;  // Newest first.
  static void Fields(auto& self, auto& visit) { visit(self.diff_id, self.variants); }
};

// Losing the record costs only a download.
Conversions Read(ObjectStore& store, const Digest& diff_id) {
  Conversions found;
  BestEffort([&] {
    found = DecodeSealed<Conversions>(store.Get(keys::Conversions(diff_id), {.revalidate = true}));
  });
  return found.diff_id == diff_id ? found : Conversions{diff_id};
}

}  // namespace

std::optional<Digest> FindConversion(ObjectStore& store, const Digest& diff_id, LowerTree& lower,
                                     const Condemned& condemned) {
  for (const Conversions::Variant& variant : Read(store, diff_id).variants) {
    if (variant.recipe == recipe::kVersion && lower.WouldAnswer(variant.answers) &&
        HasWholeLayer(store, variant.layer, condemned)) {
      return variant.layer;
    }
  }
  return std::nullopt;
}

void RecordConversion(ObjectStore& store, const Digest& diff_id, const LowerTree::Answers& answers,
                      const Digest& layer) {
  Conversions record = Read(store, diff_id);
  std::erase_if(record.variants, [&](const Conversions::Variant& old) {
    return old.recipe == recipe::kVersion && old.answers == answers;
  });
  record.variants.insert(record.variants.begin(), {recipe::kVersion, layer, answers});
  record.variants.resize(std::min(record.variants.size(), kMaxVariants));
  store.Put(keys::Conversions(diff_id), EncodeSealed(record));
}

}  // namespace dsec
