#include "builder/tree/content_writer.h"

#include <algorithm>
#include <cstring>
#include <future>
#include <utility>

#include "builder/tree/chunker.h"
#include "builder/tree/recipe.h"
#include "layerstore/format/chunk_codec.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

using recipe::kHoleSize;

// A batch is large enough that handing it to a worker thread costs little in comparison.
constexpr size_t kBatchSize = kMiB;
// With more threads, the reading thread is the bottleneck, and the others would only use memory.
constexpr unsigned kMaxThreads = 16;
// A batch is committed only after this many later batches have been processed. A chunk in a later
// batch may lead the deduplicator to a pack that also holds this batch's chunks.
constexpr size_t kLookAhead = ScatterLimit::kStretch / kBatchSize;

const char kZeros[kHoleSize] = {};

}  // namespace

struct ContentWriter::Batch {
  struct Item {
    FileContent* file = nullptr;
    FileContent::Piece piece;
    std::optional<ChunkPlace> checked;  // A copy in the store that this chunk may reuse.
  };

  std::string plain;   // The items' bytes, back to back.
  std::string stored;  // The compressed forms of the chunks that were not found in the store.
  std::vector<Item> items;
  std::future<void> processed;
};

ContentWriter::ContentWriter(Deduplicator& deduplicator, PackWriter& packs, unsigned threads)
    : deduplicator_(deduplicator),
      packs_(packs),
      max_batches_(2 * std::min(threads, kMaxThreads) + 8 + kLookAhead),
      open_(std::make_unique<Batch>()),
      pool_(std::min(threads, kMaxThreads)) {}

ContentWriter::~ContentWriter() = default;

void ContentWriter::BeginFile(FileContent& content) {
  // Chunks of the file's old content may still be in unfinished batches.
  if (content.size > 0) {
    SubmitBatch();
    while (!submitted_.empty()) CommitOldestBatch();
  }
  content = {};
  file_ = &content;
}

void ContentWriter::Write(std::string_view bytes) {
  bytes_read_ += bytes.size();
  while (!bytes.empty()) {
    const size_t count = std::min(bytes.size(), kHoleSize - window_);
    open_->plain.append(bytes.substr(0, count));
    bytes.remove_prefix(count);
    file_->size += count;
    uncut_ += count;
    window_ += count;
    if (window_ == kHoleSize) EndWindow();
  }
}

void ContentWriter::WriteZeros(uint64_t count) {
  while (count > 0) {
    uint64_t step = std::min<uint64_t>(count, kHoleSize - window_);
    if (step == kHoleSize) {
      Cut(0);
      step = count - count % kHoleSize;
      file_->size += step;
    } else {
      Write({kZeros, step});
    }
    count -= step;
  }
}

void ContentWriter::EndFile() {
  EndWindow();
  Cut(0);
  file_ = nullptr;
}

void ContentWriter::Finish() {
  SubmitBatch();
  while (!submitted_.empty()) CommitOldestBatch();
  packs_.Flush();
  packs_.ForgetChunks();
}

void ContentWriter::EndWindow() {
  const size_t size = std::exchange(window_, 0);
  std::string& plain = open_->plain;
  if (std::memcmp(plain.data() + plain.size() - size, kZeros, size) != 0) {
    Cut(recipe::kLargestChunk - 1);
    return;
  }
  plain.resize(plain.size() - size);
  uncut_ -= size;
  file_->size -= size;
  Cut(0);
  file_->size += size;
}

void ContentWriter::Cut(size_t keep) {
  const std::string_view plain = open_->plain;
  while (uncut_ > keep) {
    const size_t size = NextChunkSize(plain.substr(plain.size() - uncut_));
    open_->items.push_back({file_, {file_->size - uncut_, static_cast<uint32_t>(size)}});
    uncut_ -= size;
  }
  if (plain.size() - uncut_ >= kBatchSize) SubmitBatch();
}

void ContentWriter::SubmitBatch() {
  std::unique_ptr<Batch> next =
      submitted_.size() >= max_batches_ ? CommitOldestBatch() : std::make_unique<Batch>();
  next->plain.assign(open_->plain, open_->plain.size() - uncut_);
  submitted_.push_back(std::exchange(open_, std::move(next)));
  Batch& batch = *submitted_.back();
  const auto task =
      std::make_shared<std::packaged_task<void()>>([this, &batch] { Process(batch); });
  batch.processed = task->get_future();
  pool_.Run([task] { (*task)(); });
}

void ContentWriter::Process(Batch& batch) const {
  std::string_view rest = batch.plain;
  for (Batch::Item& item : batch.items) {
    const std::string_view plain = rest.substr(0, item.piece.size);
    rest.remove_prefix(plain.size());
    item.piece.digest = Sha256(plain);
    if (deduplicator_.Search(item.piece.digest)) continue;
    const size_t before = batch.stored.size();
    CompressChunk(plain, batch.stored);
    item.piece.location.stored_size = static_cast<uint32_t>(batch.stored.size() - before);
  }
  CheckShared(batch);
}

// Verifies the stored copies that the batch would reuse. A copy that fails is never offered again,
// because its pack then counts as damaged.
void ContentWriter::CheckShared(Batch& batch) const {
  std::vector<ChunkClaim> claims;
  std::string_view rest = batch.plain;
  for (Batch::Item& item : batch.items) {
    const std::string_view plain = rest.substr(0, item.piece.size);
    rest.remove_prefix(plain.size());
    if (item.checked) continue;
    item.checked = deduplicator_.Find(item.piece.digest);
    if (item.checked) claims.push_back({item.piece.digest, item.piece.size, *item.checked, plain});
  }
  if (!claims.empty()) deduplicator_.checker().FindFalse(claims, Scrutiny::kUnguarded);
}

void ContentWriter::BeginStretch() {
  left_in_stretch_ = std::min(kLookAhead, submitted_.size());
  for (size_t i = 0; i < left_in_stretch_; ++i) {
    for (const Batch::Item& item : submitted_[i]->items) {
      if (const auto place = deduplicator_.Find(item.piece.digest)) scatter_.Count(*place);
    }
  }
  scatter_.Decide();
}

std::unique_ptr<ContentWriter::Batch> ContentWriter::CommitOldestBatch() {
  for (size_t i = 0; i <= kLookAhead && i < submitted_.size(); ++i) submitted_[i]->processed.wait();
  if (left_in_stretch_ == 0) BeginStretch();
  --left_in_stretch_;
  std::unique_ptr<Batch> batch = std::move(submitted_.front());
  submitted_.pop_front();
  batch->processed.get();
  CheckShared(*batch);  // Later batches may have led to more stored copies.
  size_t plain_end = 0;
  std::string_view rest = batch->stored;
  for (Batch::Item& item : batch->items) {
    FileContent::Piece& piece = item.piece;
    const std::string_view stored = rest.substr(0, piece.location.stored_size);
    rest.remove_prefix(stored.size());
    plain_end += piece.size;
    std::optional<ChunkPlace> place = item.checked;
    if (place && deduplicator_.checker().IsDamaged(place->pack)) {
      deduplicator_.checker().NoteLost(place->pack, piece.digest);
      place.reset();
    }
    if (!place && !stored.empty()) {
      piece.location = packs_.Add(piece.digest, piece.size, stored);
    } else if (!place || scatter_.ShouldStoreAgain(*place)) {
      std::string again;
      CompressChunk(std::string_view(batch->plain).substr(plain_end - piece.size, piece.size),
                    again);
      piece.location = packs_.Add(piece.digest, piece.size, again);
    } else {
      piece.location = {packs_.IndexOf(place->pack), place->offset, place->stored_size};
    }
    item.file->pieces.push_back(piece);
  }
  batch->items.clear();
  batch->stored.clear();
  return batch;
}

}  // namespace dsec
