#include "layerstore/dedup/scatter_limit.h"

#include <algorithm>
#include <vector>

namespace dsec {
namespace {

// At most one byte is stored again for this many bytes that are reused.
constexpr uint64_t kSharedPerRepeated = 80;

}  // namespace

// The packs that contribute least are dropped first. Their chunks are stored again next to the new
// chunks, where they form a longer run that later versions can keep.
void ScatterLimit::Decide() {
  std::vector<std::pair<uint64_t, PackId>> by_size;
  for (const auto& [pack, bytes] : counted_) {
    by_size.emplace_back(bytes, pack);
    allowance_ += bytes / kSharedPerRepeated;
  }
  std::ranges::sort(by_size);
  counted_.clear();
  dropped_packs_.clear();
  for (const auto& [bytes, pack] : by_size) {
    if (by_size.size() - dropped_packs_.size() <= kPacksOfStretch || bytes > allowance_) break;
    allowance_ -= bytes;
    dropped_packs_.insert(pack);
  }
}

}  // namespace dsec
