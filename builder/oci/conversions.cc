#include "builder/oci/conversions.h"

#include "base/error.h"
#include "builder/tree/recipe.h"
#include "layerstore/format/conversion_record.h"
#include "layerstore/format/keys.h"
#include "layerstore/publish/publish.h"

namespace dsec {
namespace {

// A tar can convert differently on different lower layers. Nearly all tars have just one variant.
constexpr size_t kMaxVariants = 16;

ConversionRecord ReadConversionRecord(ObjectStore& store, const Digest& diff_id) {
  ConversionRecord found;
  BestEffort([&] {
    found =
        DecodeSealed<ConversionRecord>(store.Get(keys::Conversions(diff_id), {.revalidate = true}));
  });
  return found.diff_id == diff_id ? found : ConversionRecord{diff_id};
}

}  // namespace

std::optional<Digest> FindConversion(ChunkChecker& checker, const Digest& diff_id, LowerTree& lower,
                                     const Condemned& condemned) {
  for (const ConversionRecord::Variant& variant :
       ReadConversionRecord(checker.store(), diff_id).variants) {
    if (variant.recipe == recipe::kVersion && lower.WouldAnswer(variant.answers) &&
        HasWholeLayer(checker, variant.layer, condemned)) {
      return variant.layer;
    }
  }
  return std::nullopt;
}

void RecordConversion(ObjectStore& store, const Digest& diff_id, const LowerTree::Answers& answers,
                      const Digest& layer) {
  ConversionRecord record = ReadConversionRecord(store, diff_id);
  std::erase_if(record.variants, [&](const ConversionRecord::Variant& old) {
    return old.recipe == recipe::kVersion && old.answers == answers;
  });
  record.variants.insert(record.variants.begin(), {recipe::kVersion, layer, answers});
  record.variants.resize(std::min(record.variants.size(), kMaxVariants));
  store.Put(keys::Conversions(diff_id), EncodeSealed(record));
}

}  // namespace dsec
