#include "builder/tree/chunker.h"

#include <algorithm>
#include <array>

#include "builder/tree/recipe.h"

namespace dsec {
namespace {

// The first 256 outputs of SplitMix64 from the seed 0.
constexpr std::array<uint64_t, 256> kGear = [] {
  std::array<uint64_t, 256> table{};
  uint64_t state = 0;
  for (uint64_t& value : table) {
    value = state += 0x9E3779B97F4A7C15;
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
    value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
    value ^= value >> 31;
  }
  return table;
}();

}  // namespace

size_t NextChunkSize(std::string_view data) {
  // Test the top bits of the hash, because only they depend on all of the last 64 bytes.
  constexpr uint64_t kCutBelow = uint64_t{1} << (64 - recipe::kCutBits);
  const size_t limit = std::min(data.size(), recipe::kLargestChunk);
  uint64_t hash = 0;
#pragma GCC unroll 4
  for (size_t i = recipe::kSmallestChunk; i < limit; ++i) {
    hash = (hash << 1) + kGear[static_cast<uint8_t>(data[i])];
    if (hash < kCutBelow) return i + 1;
  }
  return limit;
}

}  // namespace dsec
