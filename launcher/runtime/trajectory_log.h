#pragma once

#include <mutex>

#include "base/fd.h"
#include "launcher/runtime/json.h"
#include "launcher/runtime/log_directory.h"

namespace dsec {

// All that happened to one sandbox, as JSON Lines. It is also all that the server stores about it.
// A record survives a kill of the server once Append() returns. Safe for concurrent use.
class TrajectoryLog {
 public:
  static constexpr int kFormat = 1;

  struct Place {
    uint64_t offset = 0;
  };

  TrajectoryLog(LogDirectory& bucket, std::string id)
      : shelf_(bucket), id_(std::move(id)), path_(bucket.LivingPath(id_)) {}

  // For a log that came from another node: it is at `path` until Shelve(), which is durable.
  void StageAt(Path path) { path_ = std::move(path); }
  void Shelve();
  // Syncs it, and copies it for another node.
  void CopyTo(const Path& path) const;

  // For a log that exists, before any other call. Drops a last record that was cut short.
  void Replay(const std::function<void(const Json&, Place)>& visit);

  // Adds "seq", "time" and "type". If it throws, the log is as it was.
  Place Append(const char* type, const Json& record = Json::object());
  Json Read(Place place) const;
  bool IsFull() const;
  uint64_t records() const;

  // Leaves it to the shelf, as the log of a sandbox that has gone.
  void Retire();

 private:
  LogDirectory& shelf_;
  const std::string id_;
  Path path_;
  mutable std::mutex mutex_;  // Guards the three below.
  uint64_t size_ = 0;
  uint64_t records_ = 0;
  bool retired_ = false;
};

}  // namespace dsec
