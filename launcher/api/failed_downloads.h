// Remembers why a download failed, so that the client's retry can be told.
#pragma once

#include <map>
#include <mutex>

#include "base/error.h"
#include "base/units.h"

namespace dsec {

// Once a download has begun, the server can report a failure only by breaking the connection. The
// client then retries, and this class gives the retry the original error. Safe for concurrent use.
class FailedDownloads {
 public:
  void Note(const std::string& target, const Error& error) {
    const std::scoped_lock lock(mutex_);
    DropOld();
    cut_.insert_or_assign(target, std::pair(Clock::now(), error));
  }

  void ThrowIfFailed(const std::string& target) {
    const std::scoped_lock lock(mutex_);
    DropOld();
    if (const auto cut = cut_.extract(target)) throw Error(cut.mapped().second);
  }

 private:
  // Long enough, because clients wait at most 2 s before they retry.
  static constexpr Duration kKeptFor = std::chrono::seconds(10);

  void DropOld() {
    std::erase_if(cut_, [](const auto& cut) { return Clock::now() > cut.second.first + kKeptFor; });
  }

  std::mutex mutex_;  // Guards the one below.
  std::map<std::string, std::pair<Clock::time_point, Error>> cut_;
};

}  // namespace dsec
