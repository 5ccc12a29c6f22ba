// The log of everything that happened to one sandbox, as JSON Lines. The log is also the server's
// only persistent record of the sandbox.
#pragma once

#include <mutex>

#include "base/fd.h"
#include "launcher/runtime/json.h"
#include "launcher/runtime/log_directory.h"

namespace dsec {

// Once Append() has returned, the record survives a kill of the server. Safe for concurrent use.
class TrajectoryLog {
 public:
  static constexpr int kFormat = 1;

  struct Place {
    uint64_t offset = 0;
  };

  TrajectoryLog(LogDirectory& directory, std::string id)
      : directory_(directory), id_(std::move(id)), path_(directory.LiveLogPath(id_)) {}

  // A log that arrives from another node is staged at `path`. Install() then moves it durably into
  // the log directory.
  void StageAt(Path path) { path_ = std::move(path); }
  void Install();
  // Syncs the log, and copies it for another node.
  void CopyTo(const Path& path) const;

  // Reads an existing log, and drops an incomplete last record. Call it before any other function.
  void Replay(const std::function<void(const Json&, Place)>& visit);

  // Adds the fields "seq", "time" and "type", and appends the record. If this throws, the log is
  // unchanged.
  Place Append(const char* type, const Json& record = Json::object());
  Json Read(Place place) const;
  bool IsFull() const;
  uint64_t records() const;

  // Closes the log of a sandbox that is gone. The LogDirectory deletes it eventually.
  void Shutdown();

 private:
  LogDirectory& directory_;
  const std::string id_;
  Path path_;
  mutable std::mutex mutex_;  // Guards the three members below.
  uint64_t size_ = 0;
  uint64_t records_ = 0;
  bool retired_ = false;
};

}  // namespace dsec
