#include "fs/fetch/chunk_index.h"

#include <algorithm>
#include <map>

namespace dsec {

ChunkIndex::ChunkIndex(std::shared_ptr<const Manifest> manifest,
                       std::shared_ptr<ChunkSource> source, NodeCache& cache)
    : manifest_(std::move(manifest)),
      source_(std::move(source)),
      cache_(cache),
      pages_(manifest_->pages.size()) {}

std::optional<std::vector<IndexedChunk>> ChunkIndex::Find(uint64_t begin, uint64_t end) {
  std::vector<IndexedChunk> chunks;
  if (!Collect(begin, end, chunks)) return std::nullopt;
  return chunks;
}

std::vector<IndexedChunk> ChunkIndex::FindKnown(uint64_t begin, uint64_t end) {
  std::vector<IndexedChunk> chunks;
  Collect(begin, end, chunks);
  return chunks;
}

bool ChunkIndex::Collect(uint64_t begin, uint64_t end, std::vector<IndexedChunk>& chunks) {
  bool whole = true;
  const auto [first, last] = manifest_->PagesCovering(begin, end);
  for (size_t number = first; number < last; ++number) {
    const Page page = PageIfHere(number);
    whole = whole && page != nullptr;
    if (!page) continue;
    for (const Chunk& chunk : Overlapping(*page, begin, end)) {
      chunks.push_back({chunk, number * kChunksPerPage + (&chunk - page->data())});
    }
  }
  return whole;
}

// A page has a digest, so the node's cache stores it like any chunk.
ChunkIndex::Page ChunkIndex::PageIfHere(size_t number) {
  if (const std::scoped_lock lock(mutex_); pages_[number]) return pages_[number];
  const ChunkPtr bytes = cache_.Find(manifest_->pages[number].digest, manifest_->PageSize(number));
  return bytes ? Install(number, *bytes) : nullptr;
}

ChunkIndex::Page ChunkIndex::Install(size_t number, const PlainChunk& bytes) {
  Page page = std::make_shared<std::vector<Chunk>>(manifest_->DecodePage(number, bytes.bytes));
  cache_.NoteServed(manifest_->pages[number].digest, manifest_->PageSize(number));
  const std::scoped_lock lock(mutex_);
  return pages_[number] = std::move(page);
}

void ChunkIndex::Load(const std::vector<ByteRange>& ranges, uint64_t extra, Completion done) {
  std::map<size_t, Urgency> wanted;
  for (const ByteRange& range : ranges) {
    const auto [first, last] = manifest_->PagesCovering(range.offset, range.offset + range.size);
    for (size_t number = first; number < last; ++number) wanted[number] = Urgency::kDemand;
  }
  std::erase_if(wanted, [this](const auto& page) { return PageIfHere(page.first) != nullptr; });
  const auto countdown = std::make_shared<CompletionCounter>(wanted.size() + 1, std::move(done));
  if (!wanted.empty()) {
    const size_t reach = std::min<size_t>(extra / manifest_->PageSize(0), pages_.size());
    const size_t middle = wanted.begin()->first;
    const size_t first = std::min(middle - std::min(middle, reach / 2), pages_.size() - reach);
    for (size_t number = first; number < first + reach; ++number) {
      // A read-ahead would be one large request, which on a full link ends long after the others.
      wanted.try_emplace(number, Urgency::kPrefetch);
    }
  }

  std::vector<ChunkSource::Need> needs;
  for (const auto& [number, urgency] : wanted) {
    needs.push_back(
        {manifest_->pages[number].digest, manifest_->PageSize(number), true, number, urgency});
    if (urgency != Urgency::kDemand) continue;
    needs.back().done = [self = shared_from_this(), page = number, countdown](const ChunkPtr& bytes,
                                                                              const Error* error) {
      try {
        if (bytes) self->Install(page, *bytes);
      } catch (const Error& malformed) {
        countdown->Report(&malformed);
        return;
      }
      countdown->Report(error);
    };
  }
  source_->Get(std::move(needs));
  countdown->Report(nullptr);
}

}  // namespace dsec
