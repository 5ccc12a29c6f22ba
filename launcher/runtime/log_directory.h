// The directory that holds the trajectory logs of all sandboxes.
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

// Syncs changed logs every second. The logs of removed sandboxes are deleted, oldest first, when
// together they exceed `max_bytes` or when they are older than `max_age`. Safe for concurrent use.
class LogDirectory {
 public:
  LogDirectory(const Path& directory, uint64_t max_bytes, Duration max_age);

  uint64_t max_bytes() const { return max_bytes_; }
  Path LiveLogPath(const std::string& id) const;
  std::vector<std::string> ListLive() const { return IdsIn(living_); }
  std::vector<std::string> ListRemoved() const { return IdsIn(removed_); }
  // Opens the log of a live or removed sandbox, or throws kNotFound. `id` may be untrusted text.
  Fd OpenLog(const std::string& id) const;

  void SyncSoon(const std::string& id);
  void Shutdown(const std::string& id);
  // Syncs and deletes logs now, without waiting for the background thread.
  void SyncAndPrune();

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
  const uint64_t max_bytes_;
  const Duration max_age_;

  std::mutex mutex_;  // Guards the three members below.
  std::set<std::string> unsynced_;
  std::deque<Retired> retired_;
  uint64_t retired_bytes_ = 0;
  std::jthread thread_;
};

}  // namespace dsec
