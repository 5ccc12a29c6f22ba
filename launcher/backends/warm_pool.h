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

// Things that are made ahead, on a shelf for each kind. A shelf is kept as full as it has been
// asked for, up to `size`, and is cleared when nobody has asked for `expiry`. Safe for concurrent
// use.
template <typename Item>
class WarmPool {
 public:
  using Maker = std::function<std::unique_ptr<Item>()>;

  WarmPool(size_t size, Duration expiry)
      : size_(size), expiry_(expiry), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  // One from the shelf, or else a new one. The last `make` of each kind fills its shelf.
  std::unique_ptr<Item> Take(const std::string& kind, const Maker& make) {
    std::unique_lock lock(mutex_);
    std::unique_ptr<Item> item;
    if (buckets_.contains(kind) || buckets_.size() < kMaxBuckets) {
      Bucket& bucket = buckets_[kind];
      bucket.make = make;
      bucket.wanted = std::min(bucket.wanted + 1, size_);
      bucket.asked = Clock::now();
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

  // For one that is as good as new. It is destroyed if there is no room.
  void Return(const std::string& kind, std::unique_ptr<Item> item) {
    const std::scoped_lock lock(mutex_);
    const auto bucket = buckets_.find(kind);
    if (bucket == buckets_.end() || bucket->second.items.size() >= 2 * bucket->second.wanted)
      return;
    bucket->second.items.push_back(std::move(item));
  }

  // Clears every shelf, and fills none again.
  void Close() {
    thread_ = {};
    makers_.AwaitIdle();
    const std::scoped_lock lock(mutex_);
    buckets_.clear();
  }

 private:
  static constexpr size_t kMaxBuckets = 32;
  // Filling a shelf waits this long while it can, so as not to slow whoever just took from it.
  static constexpr Duration kCourtesy{20};
  // Making an item mostly waits, for the disk or the kernel, so one thread would fall behind.
  static constexpr size_t kMakers = 4;
  static constexpr Duration kLongWait = std::chrono::hours(1);

  struct Bucket {
    Maker make;
    size_t wanted = 0;
    Clock::time_point asked;
    std::deque<std::unique_ptr<Item>> items;

    size_t making = 0;  // It is not removed meanwhile.

    bool IsShort() const { return items.size() + making < wanted && making < kMakers; }
  };

  // When the shelf next needs to be filled or cleared.
  Clock::time_point Due(const Bucket& bucket) const {
    if (!bucket.IsShort())
      return bucket.making > 0 ? Clock::now() + kLongWait : bucket.asked + expiry_;
    return bucket.items.size() < bucket.wanted / 2 ? bucket.asked : bucket.asked + kCourtesy;
  }

  void Fill(Bucket& bucket, const Maker& make) {
    std::unique_ptr<Item> item;
    BestEffort([&] { item = make(); });
    const std::scoped_lock lock(mutex_);
    --bucket.making;
    // After a failure, the next Take() meets the error itself.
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
      } else if (next->second.IsShort()) {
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
  std::mutex mutex_;  // Guards the two below.
  std::map<std::string, Bucket> buckets_;
  bool changed_ = false;
  std::condition_variable_any wake_;
  ThreadPool makers_{kMakers};
  std::jthread thread_;
};

}  // namespace dsec
