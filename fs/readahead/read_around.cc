#include "fs/readahead/read_around.h"

#include <algorithm>

#include "layerstore/format/erofs_format.h"

namespace dsec {
namespace {

// These sizes are measured in round trips. In replays of interpreters, compilers and tools, these
// values gave few misses for few extra bytes, with both near and far stores.
constexpr uint64_t kFirstWindow = 2;
constexpr uint64_t kSiblingsEachWay = 2;
constexpr uint64_t kSmallFilesPerTrip = 4;
// A loader reads a program's end right after its start.
constexpr size_t kTailChunks = 2;
constexpr size_t kMaxRememberedFiles = 4096;
constexpr Duration kSelectionLifetime = std::chrono::seconds(5);

using File = std::span<const IndexedChunk>;

uint64_t SizeOf(File file) { return file.back().end() - file.front().offset; }

// Files start on a block boundary, so a gap between chunks marks the end of a file. A file that
// also ends on a boundary is merged with the next one, which only makes the selection slightly
// worse.
std::vector<File> SplitIntoFiles(File chunks) {
  std::vector<File> files;
  while (!chunks.empty()) {
    size_t count = 1;
    while (count < chunks.size() && chunks[count].offset == chunks[count - 1].end()) ++count;
    files.push_back(chunks.first(count));
    chunks = chunks.subspan(count);
  }
  return files;
}

template <typename Iterator>
void AddSiblings(Iterator file, const Iterator& end, uint64_t round_trip,
                 std::vector<IndexedChunk>& selected) {
  for (uint64_t spent = 0; file != end && spent < kSiblingsEachWay * round_trip; ++file) {
    const bool small = SizeOf(*file) <= round_trip / kSmallFilesPerTrip;
    if (small) selected.insert(selected.end(), file->begin(), file->end());
    spent += small ? SizeOf(*file) : round_trip / 2;
  }
}

}  // namespace

std::vector<IndexedChunk> ReadAround::OnMiss(ChunkIndex& index, const IndexedChunk& missed,
                                             uint64_t round_trip, uint64_t limit) {
  const std::scoped_lock lock(mutex_);
  if (Clock::now() - selected_since_ > kSelectionLifetime) {
    selected_.clear();
    selected_since_ = Clock::now();
  }
  // Sandboxes that start together miss the same chunks, before the first one's read-ahead has been
  // requested. Such misses count as one, and do not widen the window.
  if (selected_.contains(missed.index)) return {};
  std::vector<IndexedChunk> selected = SelectChunks(index, missed, round_trip, limit);
  for (const IndexedChunk& chunk : selected) selected_.insert(chunk.index);
  return selected;
}

std::vector<IndexedChunk> ReadAround::SelectChunks(ChunkIndex& index, const Chunk& missed,
                                                   uint64_t round_trip, uint64_t limit) {
  round_trip = std::min(round_trip, limit / (kFirstWindow + 2 * kSiblingsEachWay));
  if (round_trip < erofs::kBlockSize) return {};
  const uint64_t reach = std::min(64 * round_trip, 64 * kMiB);
  const std::vector<IndexedChunk> near =
      index.FindKnown(missed.offset - std::min(missed.offset, reach), missed.offset + reach);
  const std::vector<File> files = SplitIntoFiles(near);
  const auto own = std::ranges::partition_point(
      files, [&](File file) { return file.back().end() <= missed.offset; });
  if (own == files.end()) return {};

  std::vector<IndexedChunk> selected;
  if (SizeOf(*own) <= round_trip / kSmallFilesPerTrip) {
    selected.assign(own->begin(), own->end());
    AddSiblings(own + 1, files.end(), round_trip, selected);
    AddSiblings(std::make_reverse_iterator(own), files.rend(), round_trip, selected);
    return selected;
  }

  if (windows_.size() == kMaxRememberedFiles) windows_.clear();
  // If the file extends beyond `reach`, its apparent start moves with each miss. Its end may be
  // stable, so the end is used as the key instead.
  const bool start_known = own != files.begin() || own + 1 == files.end();
  uint64_t& window = windows_[start_known ? own->front().offset : own->back().end()];
  window = std::min(std::max(2 * window, kFirstWindow * round_trip), limit);
  const uint64_t latest_start = own->back().end() - std::min(window, SizeOf(*own));
  const uint64_t start = std::clamp(missed.offset - std::min(missed.offset, window / 2),
                                    own->front().offset, latest_start);
  for (const IndexedChunk& chunk : *own) {
    const bool in_tail = static_cast<size_t>(&own->back() - &chunk) < kTailChunks;
    if (in_tail || (chunk.end() > start && chunk.offset < start + window))
      selected.push_back(chunk);
  }
  return selected;
}

}  // namespace dsec
