#include "fs/readahead/read_around.h"

#include <algorithm>

#include "layerstore/format/erofs_format.h"

namespace dsec {
namespace {

// In round trips. Replays of interpreters, compilers and tools gave few misses for few bytes here,
// on near and far stores alike.
constexpr uint64_t kFirstWindow = 2;
constexpr uint64_t kSiblingsEachWay = 2;
constexpr uint64_t kSmallFilesPerTrip = 4;
// A loader reads a program's end right after its start.
constexpr size_t kTailChunks = 2;
constexpr size_t kMaxRememberedFiles = 4096;
constexpr Duration kGuessesRemembered = std::chrono::seconds(5);

using File = std::span<const IndexedChunk>;

uint64_t SizeOf(File file) { return file.back().end() - file.front().offset; }

// Files start on a block, so a gap shows where one ends. The few that end on a block too are taken
// for one with the next, which costs nothing but a slightly worse guess.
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
                 std::vector<IndexedChunk>& guesses) {
  for (uint64_t spent = 0; file != end && spent < kSiblingsEachWay * round_trip; ++file) {
    const bool small = SizeOf(*file) <= round_trip / kSmallFilesPerTrip;
    if (small) guesses.insert(guesses.end(), file->begin(), file->end());
    spent += small ? SizeOf(*file) : round_trip / 2;
  }
}

}  // namespace

std::vector<IndexedChunk> ReadAround::OnMiss(ChunkIndex& index, const IndexedChunk& missed,
                                             uint64_t round_trip, uint64_t limit) {
  const std::scoped_lock lock(mutex_);
  if (Clock::now() - guessed_since_ > kGuessesRemembered) {
    guessed_.clear();
    guessed_since_ = Clock::now();
  }
  // Sandboxes that start together miss together, before the first one's guesses are on their way.
  // That is one piece of evidence, not many.
  if (guessed_.contains(missed.index)) return {};
  std::vector<IndexedChunk> guesses = Guess(index, missed, round_trip, limit);
  for (const IndexedChunk& chunk : guesses) guessed_.insert(chunk.index);
  return guesses;
}

std::vector<IndexedChunk> ReadAround::Guess(ChunkIndex& index, const Chunk& missed,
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

  std::vector<IndexedChunk> guesses;
  if (SizeOf(*own) <= round_trip / kSmallFilesPerTrip) {
    guesses.assign(own->begin(), own->end());
    AddSiblings(own + 1, files.end(), round_trip, guesses);
    AddSiblings(std::make_reverse_iterator(own), files.rend(), round_trip, guesses);
    return guesses;
  }

  if (windows_.size() == kMaxRememberedFiles) windows_.clear();
  // The start of a file that is longer than our reach moves with the miss; its end may not.
  const bool start_known = own != files.begin() || own + 1 == files.end();
  uint64_t& window = windows_[start_known ? own->front().offset : own->back().end()];
  window = std::min(std::max(2 * window, kFirstWindow * round_trip), limit);
  const uint64_t latest_start = own->back().end() - std::min(window, SizeOf(*own));
  const uint64_t start = std::clamp(missed.offset - std::min(missed.offset, window / 2),
                                    own->front().offset, latest_start);
  for (const IndexedChunk& chunk : *own) {
    const bool in_tail = static_cast<size_t>(&own->back() - &chunk) < kTailChunks;
    if (in_tail || (chunk.end() > start && chunk.offset < start + window)) guesses.push_back(chunk);
  }
  return guesses;
}

}  // namespace dsec
