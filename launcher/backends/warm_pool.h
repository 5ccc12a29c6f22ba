// A pool of objects that are slow to create, such as containers and disks, made ahead of demand.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/thread_pool.h"
#include "base/units.h"

namespace dsec {

// Keeps one bucket of items for each kind. Each Take() raises the number of items that its bucket
// keeps ready by one, up to `size`. A bucket is emptied when nobody has taken from it for `expiry`.
// Safe for concurrent use.
template <typename Item>
class WarmPool {
 public:
  using Maker = std::function<std::unique_ptr<Item>()>;

  WarmPool(size_t size, Duration expiry)
      : size_(size), expiry_(expiry), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  // Returns a pooled item, or calls `make` if none is ready. The bucket is refilled in the
  // background with the most recent `make` for that kind.
  std::unique_ptr<Item> Take(const std::string& kind, const Maker& make) {
    std::unique_lock lock(mutex_);
    std::unique_ptr<Item> item;
    if (buckets_.contains(kind) || buckets_.size() < kMaxBuckets) {
      Bucket& bucket = buckets_[kind];
      bucket.make = make;
      bucket.wanted = std::min(bucket.wanted + 1, size_);
      bucket.last_take = Clock::now();
      if (!bucket.items.empty()) {
        item = std::move(bucket.items.front());
        bucket.items.pop_front();
      }
      changed_ = true;
      wake_.notify_one();
    }
    lock.unlock();
    return item ? std::move(item) : make();
  }

  // Puts back an item that is as good as new. The item is destroyed if its bucket is full.
  void Return(const std::string& kind, std::unique_ptr<Item> item) {
    const std::scoped_lock lock(mutex_);
    const auto bucket = buckets_.find(kind);
    if (bucket == buckets_.end() || bucket->second.items.size() >= 2 * bucket->second.wanted)
      return;
    bucket->second.items.push_back(std::move(item));
  }

  // Empties every bucket and stops refilling.
  void Close() {
    thread_ = {};
    makers_.AwaitIdle();
    const std::scoped_lock lock(mutex_);
    buckets_.clear();
  }

 private:
  static constexpr size_t kMaxBuckets = 32;
  // Unless a bucket is running low, refilling waits this long, so that it does not slow the caller
  // who has just taken an item.
  static constexpr Duration kRefillDelay{20};
  // Making an item mostly waits for the disk or the kernel, so one thread would fall behind.
  static constexpr size_t kMakers = 4;
  static constexpr Duration kLongWait = std::chrono::hours(1);

  struct Bucket {
    Maker make;
    size_t wanted = 0;
    Clock::time_point last_take;
    std::deque<std::unique_ptr<Item>> items;

    size_t making = 0;  // The bucket is not removed while this is above 0.

    bool NeedsRefill() const { return items.size() + making < wanted && making < kMakers; }
  };

  // Returns when the bucket next needs to be refilled or emptied.
  Clock::time_point Due(const Bucket& bucket) const {
    if (!bucket.NeedsRefill())
      return bucket.making > 0 ? Clock::now() + kLongWait : bucket.last_take + expiry_;
    return bucket.items.size() < bucket.wanted / 2 ? bucket.last_take
                                                   : bucket.last_take + kRefillDelay;
  }

  void Fill(Bucket& bucket, const Maker& make) {
    std::unique_ptr<Item> item;
    BestEffort([&] { item = make(); });
    const std::scoped_lock lock(mutex_);
    --bucket.making;
    // After a failure, stop refilling. The next Take() calls `make` itself and reports the error.
    if (!item) bucket.wanted = 0;
    if (item) bucket.items.push_back(std::move(item));
    changed_ = true;
    wake_.notify_one();
  }

  void Run(const std::stop_token& stop) {
    for (std::unique_lock lock(mutex_); !stop.stop_requested();) {
      const auto next = std::ranges::min_element(
          buckets_, {}, [this](const auto& entry) { return Due(entry.second); });
      const Clock::time_point due =
          next != buckets_.end() ? Due(next->second) : Clock::now() + kLongWait;
      if (Clock::now() < due) {
        wake_.wait_until(lock, stop, due, [this] { return std::exchange(changed_, false); });
      } else if (next->second.NeedsRefill()) {
        Bucket& bucket = next->second;
        ++bucket.making;
        makers_.Run([this, &bucket, make = bucket.make] { Fill(bucket, make); });
      } else {
        auto expired = buckets_.extract(next);
        lock.unlock();
        expired = {};
        lock.lock();
      }
    }
  }

  const size_t size_;
  const Duration expiry_;
  std::mutex mutex_;  // Guards the two members below.
  std::map<std::string, Bucket> buckets_;
  bool changed_ = false;
  std::condition_variable_any wake_;
  ThreadPool makers_{kMakers};
  std::jthread thread_;
};

}  // namespace dsec
