#include "fs/readahead/read_around.h"

#include <algorithm>

namespace dsec {
namespace {

// A block is fetched whole once this percentage of it has been selected.
constexpr uint64_t kDensePercent = 45;

ByteRange Around(uint64_t offset, uint64_t size, uint64_t file_size) {
  size = std::min(size, file_size);
  return {std::min(offset - std::min(offset, size / 2), file_size - size), size};
}

}  // namespace

uint64_t ReadAround::SelectedWithin(const ByteRange& range) const {
  uint64_t total = 0;
  auto next = selected_.upper_bound(range.offset);
  if (next != selected_.begin()) --next;
  for (const uint64_t end = range.offset + range.size; next != selected_.end() && next->first < end;
       ++next) {
    const uint64_t from = std::max(next->first, range.offset);
    total += std::max(from, std::min(next->second, end)) - from;
  }
  return total;
}

ByteRange ReadAround::OnMiss(uint64_t offset, uint64_t file_size, uint64_t unit, uint64_t limit) {
  // Sandboxes that start together miss the same chunks. Such misses count as one.
  if (unit == 0 || SelectedWithin({offset, 1}) > 0) return {};
  ByteRange chosen = Around(offset, std::min(unit, limit), file_size);
  const uint64_t gained = chosen.size - SelectedWithin(chosen);
  for (uint64_t size = 2 * unit; size <= limit && size / 2 < file_size; size *= 2) {
    const ByteRange block = Around(offset, size, file_size);
    const uint64_t selected = SelectedWithin(block);
    if (selected > 0 && 100 * (selected + gained) >= kDensePercent * block.size) chosen = block;
  }

  uint64_t begin = chosen.offset;
  uint64_t end = begin + chosen.size;
  for (auto after = selected_.upper_bound(end);
       after != selected_.begin() && std::prev(after)->second >= begin;) {
    begin = std::min(begin, std::prev(after)->first);
    end = std::max(end, std::prev(after)->second);
    after = selected_.erase(std::prev(after));
  }
  selected_[begin] = end;
  return chosen;
}

}  // namespace dsec
