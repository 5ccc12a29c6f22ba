#pragma once

#include <deque>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/fd.h"
#include "base/units.h"

namespace dsec {

// The files of all trajectory logs. It syncs them each second, and drops those of removed
// sandboxes, oldest first, when they are over `most_bytes` in all or older than `most_age`. Safe
// for concurrent use.
class LogDirectory {
 public:
  LogDirectory(const Path& directory, uint64_t most_bytes, Duration most_age);

  uint64_t most_bytes() const { return most_bytes_; }
  Path LivingPath(const std::string& id) const;
  std::vector<std::string> ListLiving() const { return IdsIn(living_); }
  std::vector<std::string> ListRemoved() const { return IdsIn(removed_); }
  // `id` may be any text. Throws kNotFound.
  Fd OpenLog(const std::string& id) const;

  void SyncSoon(const std::string& id);
  void Retire(const std::string& id);
  // Does now what would be done within a second.
  void Tidy();

 private:
  struct Retired {
    int64_t unix_seconds = 0;
    std::string name;
    uint64_t bytes = 0;
  };
  static std::vector<std::string> IdsIn(const Path& directory);
  void Remember(const std::string& name, bool now);

  const Path living_;
  const Path removed_;
  const uint64_t most_bytes_;
  const Duration most_age_;

  std::mutex mutex_;  // Guards the three below.
  std::set<std::string> unsynced_;
  std::deque<Retired> retired_;
  uint64_t retired_bytes_ = 0;
  std::jthread thread_;
};

}  // namespace dsec
