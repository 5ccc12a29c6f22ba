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
class Stock {
 public:
  using Maker = std::function<std::unique_ptr<Item>()>;

  Stock(size_t size, Duration expiry)
      : size_(size), expiry_(expiry), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  // One from the shelf, or else a new one. The last `make` of each kind fills its shelf.
  std::unique_ptr<Item> Take(const std::string& kind, const Maker& make) {
    std::unique_lock lock(mutex_);
    std::unique_ptr<Item> item;
    if (shelves_.contains(kind) || shelves_.size() < kMaxShelves) {
      Shelf& shelf = shelves_[kind];
      shelf.make = make;
      shelf.wanted = std::min(shelf.wanted + 1, size_);
      shelf.asked = Clock::now();
      if (!shelf.items.empty()) {
        item = std::move(shelf.items.front());
        shelf.items.pop_front();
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
    const auto shelf = shelves_.find(kind);
    if (shelf == shelves_.end() || shelf->second.items.size() >= 2 * shelf->second.wanted) return;
    shelf->second.items.push_back(std::move(item));
  }

  // Clears every shelf, and fills none again.
  void Close() {
    thread_ = {};
    makers_.AwaitIdle();
    const std::scoped_lock lock(mutex_);
    shelves_.clear();
  }

 private:
  static constexpr size_t kMaxShelves = 32;
  // Filling a shelf waits this long while it can, so as not to slow whoever just took from it.
  static constexpr Duration kCourtesy{20};
  // Making an item mostly waits, for the disk or the kernel, so one thread would fall behind.
  static constexpr size_t kMakers = 4;
  static constexpr Duration kLongWait = std::chrono::hours(1);

  struct Shelf {
    Maker make;
    size_t wanted = 0;
    Clock::time_point asked;
    std::deque<std::unique_ptr<Item>> items;

    size_t making = 0;  // It is not removed meanwhile.

    bool IsShort() const { return items.size() + making < wanted && making < kMakers; }
  };

  // When the shelf next needs to be filled or cleared.
  Clock::time_point Due(const Shelf& shelf) const {
    if (!shelf.IsShort())
      return shelf.making > 0 ? Clock::now() + kLongWait : shelf.asked + expiry_;
    return shelf.items.size() < shelf.wanted / 2 ? shelf.asked : shelf.asked + kCourtesy;
  }

  void Fill(Shelf& shelf, const Maker& make) {
    std::unique_ptr<Item> item;
    BestEffort([&] { item = make(); });
    const std::scoped_lock lock(mutex_);
    --shelf.making;
    // After a failure, the next Take() meets the error itself.
    if (!item) shelf.wanted = 0;
    if (item) shelf.items.push_back(std::move(item));
    changed_ = true;
    wake_.notify_one();
  }

  void Run(const std::stop_token& stop) {
    for (std::unique_lock lock(mutex_); !stop.stop_requested();) {
      const auto next = std::ranges::min_element(
          shelves_, {}, [this](const auto& entry) { return Due(entry.second); });
      const Clock::time_point due =
          next != shelves_.end() ? Due(next->second) : Clock::now() + kLongWait;
      if (Clock::now() < due) {
        wake_.wait_until(lock, stop, due, [this] { return std::exchange(changed_, false); });
      } else if (next->second.IsShort()) {
        Shelf& shelf = next->second;
        ++shelf.making;
        makers_.Run([this, &shelf, make = shelf.make] { Fill(shelf, make); });
      } else {
        auto expired = shelves_.extract(next);
        lock.unlock();
        expired = {};
        lock.lock();
      }
    }
  }

  const size_t size_;
  const Duration expiry_;
  std::mutex mutex_;  // Guards the two below.
  std::map<std::string, Shelf> shelves_;
  bool changed_ = false;
  std::condition_variable_any wake_;
  ThreadPool makers_{kMakers};
  std::jthread thread_;
};

}  // namespace dsec
