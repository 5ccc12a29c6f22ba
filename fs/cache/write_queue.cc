#include "fs/cache/write_queue.h"

#include <fcntl.h>
#include <unistd.h>

#include <sys/uio.h>
#include "layerstore/core/codec.h"

namespace dsec {
namespace {

// Writing starts when the queue has not been used for kQuiet, or when a chunk has waited for
// kLongestWait.
constexpr Duration kQuiet(1000);
constexpr Duration kLongestWait = std::chrono::seconds(20);

constexpr uint64_t kMostInMemory = 64 * kMiB;
constexpr uint64_t kQueuedEntryBytes = 256;
// The files take at most this much, and at most a sixteenth of the cache's capacity.
constexpr uint64_t kMostSpilled = 2 * kGiB;
// A file is freed when its last chunk has been written, so each holds only a part of the limit.
constexpr uint64_t kSpillFiles = 8;
// The kernel takes half as long for each byte of a large write as for a single chunk's.
constexpr uint64_t kSpillBytes = 2 * kMiB;
constexpr size_t kSpillChunks = 256;

}  // namespace

StoredPtr WriteQueue::Place::Read() const {
  if (memory) return memory;
  auto bytes = std::make_shared<std::string>(stored_size, '\0');
  const bool is_whole = pread(file->file.get(), bytes->data(), stored_size,
                              static_cast<off_t>(offset)) == stored_size;
  return is_whole && Checksum(*bytes) == checksum ? bytes : nullptr;
}

WriteQueue::WriteQueue(ChunkCache& disk, Path directory)
    : disk_(disk),
      directory_(std::move(directory)),
      most_spilled_(std::min(kMostSpilled, disk.capacity() / 16)) {}

WriteQueue::~WriteQueue() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

void WriteQueue::Add(const Digest& digest, uint32_t size, StoredPtr stored, bool verified) {
  const auto stored_size = static_cast<uint32_t>(stored->size());
  const auto entry = std::make_shared<Entry>(
      Entry{digest, size, {.memory = std::move(stored), .stored_size = stored_size}, verified});
  const std::scoped_lock lock(mutex_);
  tickets_.insert(entry->ticket = ++last_ticket_);
  last_use_ = entry->time;
  memory_bytes_ += stored_size + kQueuedEntryBytes;
  in_memory_.push_back(by_digest_[digest] = entry);
  if (!std::exchange(writing_, true)) writer_.Run([this] { WriteWhenQuiet(); });
}

void WriteQueue::Limit() {
  std::unique_lock lock(mutex_);
  while (memory_bytes_ > kMostInMemory) {
    // Once the files are full, chunks bypass them, so that a long scan does not write everything
    // twice.
    if (spilled_bytes_ >= most_spilled_ || !SpillOldest(lock))
      WriteOldest(lock, /*from_memory=*/true);
  }
}

void WriteQueue::Drain() {
  std::unique_lock lock(mutex_);
  for (const uint64_t last = last_ticket_; !tickets_.empty() && *tickets_.begin() <= last;) {
    if (spilled_.empty() && (in_memory_.empty() || in_memory_.front()->ticket > last)) {
      changed_.wait(lock);
    } else {
      WriteOldest(lock);
    }
  }
}

bool WriteQueue::Contains(const Digest& digest) {
  const std::scoped_lock lock(mutex_);
  return by_digest_.contains(digest);
}

ChunkPtr WriteQueue::Find(const Digest& digest, uint32_t size) {
  std::unique_lock lock(mutex_);
  const auto found = by_digest_.find(digest);
  if (found == by_digest_.end() || found->second->size != size) return nullptr;
  last_use_ = Clock::now();
  const EntryPtr entry = found->second;
  const Place place = entry->place;
  const bool verified = entry->verified;
  lock.unlock();

  const StoredPtr stored = place.Read();
  ChunkPtr chunk =
      stored ? Unpack(stored, size, verified ? std::nullopt : std::optional(digest)) : nullptr;
  lock.lock();
  // A damaged chunk is dropped silently. The reader fetches it again, and that fetch reports it.
  if (chunk) {
    entry->verified = true;
  } else {
    Unlist(entry);
  }
  return chunk;
}

void WriteQueue::WriteWhenQuiet() {
  std::unique_lock lock(mutex_);
  while (!spilled_.empty() || !in_memory_.empty()) {
    const EntryPtr& oldest = spilled_.empty() ? in_memory_.front() : spilled_.front();
    const Clock::time_point due = std::min(last_use_ + kQuiet, oldest->time + kLongestWait);
    if (stopping_ || Clock::now() >= due) {
      WriteOldest(lock);
    } else {
      changed_.wait_until(lock, due);
    }
  }
  spill_file_.reset();
  writing_ = false;
}

void WriteQueue::WriteOldest(std::unique_lock<std::mutex>& lock, bool from_memory) {
  const bool was_spilled = !from_memory && !spilled_.empty();
  std::deque<EntryPtr>& queue = was_spilled ? spilled_ : in_memory_;
  if (queue.empty()) return;
  const EntryPtr entry = std::move(queue.front());
  queue.pop_front();
  (was_spilled ? spilled_bytes_ : memory_bytes_) -= entry->place.stored_size + kQueuedEntryBytes;

  const auto listed = by_digest_.find(entry->digest);
  if (listed != by_digest_.end() && listed->second == entry) {
    const bool verified = entry->verified;
    lock.unlock();
    if (const StoredPtr stored = entry->place.Read())
      disk_.Insert(entry->digest, entry->size, *stored, verified);
    lock.lock();
  }
  Unlist(entry);
  tickets_.erase(entry->ticket);
  if (tickets_.empty() || *tickets_.begin() > entry->ticket) changed_.notify_all();
}

// Returns false if the chunks have to stay in memory, as on a full disk.
bool WriteQueue::SpillOldest(std::unique_lock<std::mutex>& lock) {
  if (!spill_file_ || spill_file_->size > most_spilled_ / kSpillFiles) {
    Fd file(open(directory_.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
    if (!file) return false;
    spill_file_ = std::make_shared<SpillFile>(SpillFile{std::move(file)});
  }
  const std::shared_ptr<SpillFile> file = spill_file_;
  const uint64_t start = file->size;
  std::vector<EntryPtr> batch;
  std::vector<iovec> pieces;
  for (; !in_memory_.empty() && batch.size() < kSpillChunks &&
         file->size - start < std::min(kSpillBytes, most_spilled_ - spilled_bytes_);
       in_memory_.pop_front()) {
    const std::string& stored = *batch.emplace_back(in_memory_.front())->place.memory;
    pieces.push_back({const_cast<char*>(stored.data()), stored.size()});
    file->size += stored.size();
  }
  const uint64_t bytes = file->size - start;
  const uint64_t cost = bytes + batch.size() * kQueuedEntryBytes;
  memory_bytes_ -= cost;
  lock.unlock();

  std::vector<Place> places;
  places.reserve(batch.size());
  for (uint64_t offset = start; const EntryPtr& entry : batch) {
    places.push_back({.file = file,
                      .offset = std::exchange(offset, offset + entry->place.stored_size),
                      .checksum = Checksum(*entry->place.memory),
                      .stored_size = entry->place.stored_size});
  }
  const bool written = pwritev(file->file.get(), pieces.data(), static_cast<int>(pieces.size()),
                               static_cast<off_t>(start)) == static_cast<ssize_t>(bytes);
  lock.lock();
  for (size_t i = 0; written && i < batch.size(); ++i) batch[i]->place = std::move(places[i]);
  std::deque<EntryPtr>& queue = written ? spilled_ : in_memory_;
  queue.insert(written ? queue.end() : queue.begin(), batch.begin(), batch.end());
  (written ? spilled_bytes_ : memory_bytes_) += cost;
  changed_.notify_all();
  return written;
}

void WriteQueue::Unlist(const EntryPtr& entry) {
  const auto listed = by_digest_.find(entry->digest);
  if (listed != by_digest_.end() && listed->second == entry) by_digest_.erase(listed);
}

}  // namespace dsec
