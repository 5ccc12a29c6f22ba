#include "fs/cache/node_cache.h"

#include <sched.h>
#include <unistd.h>

#include "base/process.h"
#include "base/units.h"
#include "layerstore/format/chunk_codec.h"

namespace dsec {
namespace {

constexpr uint64_t kEntryOverhead = 256;
// A smaller chunk is decompressed in less time than it takes to change the priority twice.
constexpr uint32_t kSmallestIdleChunk = 16 * kKiB;
// Writing starts when nothing has arrived for kPause, or when the queue is too old or too long.
// Queued chunks are lost if the process is killed, and are then fetched again.
constexpr Duration kPause(250);
constexpr Duration kLongestWait(2000);
constexpr uint64_t kLongQueue = 40 * kMiB;
constexpr uint64_t kLongestQueue = 64 * kMiB;

// With kIdle, runs `work` only while the core has nothing else to do, so that it delays neither a
// sandbox nor a reader. That may take long on a busy node, so `work` must hold no lock, and no
// other thread may wait for it.
template <typename Work>
bool RunAtPriority(NodeCache::Priority priority, uint32_t size, const Work& work) {
  // Only root can return from SCHED_IDLE to the normal scheduling class.
  static const bool may_idle = geteuid() == 0 && sched_getscheduler(0) == SCHED_OTHER;
  const sched_param none{};
  if (priority == NodeCache::Priority::kNormal || size < kSmallestIdleChunk || !may_idle)
    return work();
  sched_setscheduler(0, SCHED_IDLE, &none);
  const bool result = work();
  sched_setscheduler(0, SCHED_OTHER, &none);
  return result;
}

}  // namespace

NodeCache::NodeCache(const Path& directory, uint64_t disk_capacity, uint64_t memory_capacity)
    : disk_(directory, disk_capacity),
      memory_capacity_(memory_capacity),
      max_checkers_(CoreCount()),
      pool_(max_checkers_ + 1) {}

NodeCache::~NodeCache() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  must_write_.notify_all();
}

ChunkPtr NodeCache::Find(const Digest& digest, uint32_t size, Priority priority) {
  std::unique_lock lock(mutex_);
  if (const auto found = in_memory_.find(digest); found != in_memory_.end()) {
    return found->second->chunk->size == size ? found->second->chunk : nullptr;
  }
  const auto queued = arrivals_.find(digest);
  const std::shared_ptr<Arrival> arrival = queued != arrivals_.end() ? queued->second : nullptr;
  lock.unlock();

  if (arrival && arrival->size == size) {
    if (ChunkPtr chunk = Expand(*arrival, priority)) {
      arrival->checked = true;
      KeepInMemory(digest, chunk);
      return chunk;
    }
  }
  const std::optional<std::string> stored = disk_.Find(digest, size);
  if (!stored) return nullptr;
  auto chunk = std::make_shared<PlainChunk>(size, stored->size());
  if (!RunAtPriority(priority, size, [&] { return ExpandChunk(*stored, chunk->span()); }))
    return nullptr;
  KeepInMemory(digest, chunk);
  return chunk;
}

bool NodeCache::Contains(const Digest& digest) {
  if (const std::scoped_lock lock(mutex_);
      in_memory_.contains(digest) || arrivals_.contains(digest)) {
    return true;
  }
  return disk_.Contains(digest);
}

ChunkPtr NodeCache::Expand(Arrival& arrival, Priority priority) {
  auto chunk = std::make_shared<PlainChunk>(arrival.size, arrival.stored.size());
  const bool good = RunAtPriority(priority, arrival.size, [&] {
    return arrival.checked ? ExpandChunk(arrival.stored, chunk->span())
                           : ExpandAndVerifyChunk(arrival.stored, arrival.digest, chunk->span());
  });
  return good ? chunk : nullptr;
}

void NodeCache::Admit(const Digest& digest, uint32_t size, std::string stored, ChunkPtr checked) {
  const auto arrival = std::make_shared<Arrival>();
  arrival->digest = digest;
  arrival->size = size;
  arrival->stored = std::move(stored);
  arrival->checked = checked != nullptr;
  if (checked) KeepInMemory(digest, std::move(checked));

  const std::scoped_lock lock(mutex_);
  tickets_.insert(arrival->ticket = ++last_ticket_);
  queued_bytes_ += arrival->stored.size() + kEntryOverhead;
  queue_.push_back(arrivals_[digest] = arrival);
  if (!std::exchange(writing_, true)) pool_.Run([this] { WriteWhenQuiet(); });
  if (queued_bytes_ > kLongQueue) must_write_.notify_all();
  if (arrival->checked) return;
  unchecked_.push_back(arrival);
  if (checkers_ == max_checkers_) return;
  ++checkers_;
  pool_.Run([this] { CheckAtIdlePriority(); });
}

void NodeCache::LimitQueue() {
  std::unique_lock lock(mutex_);
  while (queued_bytes_ > kLongestQueue) WriteOldest(lock);
}

void NodeCache::Drain() {
  std::unique_lock lock(mutex_);
  const uint64_t last = last_ticket_;
  while (!queue_.empty() && queue_.front()->ticket <= last) WriteOldest(lock);
  written_.wait(lock, [&] { return tickets_.empty() || *tickets_.begin() > last; });
}

void NodeCache::Check(Arrival& arrival, Priority priority) {
  if (arrival.checked) return;
  ChunkPtr chunk = Expand(arrival, priority);
  if (chunk && !arrival.checked.exchange(true)) KeepInMemory(arrival.digest, std::move(chunk));
}

void NodeCache::CheckAtIdlePriority() {
  std::unique_lock lock(mutex_);
  for (; !unchecked_.empty(); lock.lock()) {
    const std::shared_ptr<Arrival> arrival = unchecked_.front().lock();
    unchecked_.pop_front();
    lock.unlock();
    if (arrival) Check(*arrival, Priority::kIdle);
  }
  --checkers_;
}

void NodeCache::WriteWhenQuiet() {
  std::unique_lock lock(mutex_);
  while (!queue_.empty()) {
    const Clock::time_point due =
        std::min(queue_.back()->time + kPause, queue_.front()->time + kLongestWait);
    if (stopping_ || queued_bytes_ > kLongQueue || Clock::now() >= due) {
      WriteOldest(lock);
    } else {
      must_write_.wait_until(lock, due);
    }
  }
  writing_ = false;
}

void NodeCache::WriteOldest(std::unique_lock<std::mutex>& lock) {
  const std::shared_ptr<Arrival> arrival = std::move(queue_.front());
  queue_.pop_front();
  queued_bytes_ -= arrival->stored.size() + kEntryOverhead;
  lock.unlock();
  // A damaged chunk is dropped silently. If a reader needs it, the new fetch reports the damage.
  Check(*arrival, Priority::kNormal);
  if (arrival->checked) disk_.Insert(arrival->digest, arrival->size, arrival->stored);
  lock.lock();
  const auto listed = arrivals_.find(arrival->digest);
  if (listed != arrivals_.end() && listed->second == arrival) arrivals_.erase(listed);
  tickets_.erase(arrival->ticket);
  written_.notify_all();
}

void NodeCache::KeepInMemory(const Digest& digest, ChunkPtr chunk) {
  const std::scoped_lock lock(mutex_);
  if (in_memory_.contains(digest)) return;
  memory_used_ += chunk->size + kEntryOverhead;
  in_memory_[digest] = order_.insert(order_.end(), {digest, std::move(chunk)});
  while (memory_used_ > memory_capacity_) Drop(order_.begin());
}

void NodeCache::NoteServed(const Digest& digest, uint32_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto found = in_memory_.find(digest);
  if (found == in_memory_.end()) return;
  found->second->served += bytes;
  if (found->second->served >= found->second->chunk->size) Drop(found->second);
}

void NodeCache::Drop(std::list<InMemory>::iterator entry) {
  memory_used_ -= entry->chunk->size + kEntryOverhead;
  in_memory_.erase(entry->digest);
  order_.erase(entry);
}

}  // namespace dsec
