// Lets only one thread at a time work on each of many things.
#pragma once

#include <condition_variable>
#include <mutex>
#include <set>

#include "base/cleanup.h"
#include "base/units.h"

namespace dsec {

template <typename Key>
class Claims {
 public:
  // Waits until no other thread has `key`, and holds it until the result is destroyed. `tick` is
  // called meanwhile, and may throw to stop the wait.
  [[nodiscard]] Cleanup Take(const Key& key, const std::function<void()>& tick = [] {}) {
    std::unique_lock lock(mutex_);
    while (!taken_.insert(key).second) {
      released_.wait_for(lock, kTickInterval);
      lock.unlock();
      tick();
      lock.lock();
    }
    return Cleanup([this, key] {
      const std::scoped_lock relock(mutex_);
      taken_.erase(key);
      released_.notify_all();
    });
  }

 private:
  static constexpr Duration kTickInterval{100};

  std::mutex mutex_;
  std::condition_variable released_;
  std::set<Key> taken_;
};

}  // namespace dsec
