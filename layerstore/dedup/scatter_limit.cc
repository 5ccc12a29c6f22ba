#include "layerstore/dedup/scatter_limit.h"

#include <algorithm>
#include <vector>

namespace dsec {
namespace {

// Of the bytes that are shared, at most one in this many is stored again.
constexpr uint64_t kSharedPerRepeated = 80;

}  // namespace

// The packs that give least go first. Their chunks then lie together with the new ones, and so
// make a larger run that later versions leave alone.
void ScatterLimit::Decide() {
  std::vector<std::pair<uint64_t, PackId>> by_size;
  for (const auto& [pack, bytes] : counted_) {
    by_size.emplace_back(bytes, pack);
    allowance_ += bytes / kSharedPerRepeated;
  }
  std::ranges::sort(by_size);
  counted_.clear();
  left_.clear();
  for (const auto& [bytes, pack] : by_size) {
    if (by_size.size() - left_.size() <= kPacksOfStretch || bytes > allowance_) break;
    allowance_ -= bytes;
    left_.insert(pack);
  }
}

}  // namespace dsec
