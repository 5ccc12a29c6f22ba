// Detects failures of the node that affect a sandbox, so that they are never mistaken for failures
// of the sandbox's own commands.
#pragma once

#include <mutex>

#include "launcher/backends/backend.h"
#include "launcher/runtime/json.h"

namespace dsec {

// Tracks the layer reads that have failed for one sandbox. A failure in a background process is
// reported by the next command, which may depend on that process's work. Safe for concurrent use.
//
// If Poll() or Settle() finds the machine permanently broken, it closes the connection to the
// agent, which makes the sandbox fail, and throws.
class PlatformFaults {
 public:
  // After a restart, call this with each record of the log.
  void Replay(const Json& record);

  // Returns a failure that has happened since the last check, for the caller to log.
  std::optional<std::string> Poll(const Machine& machine);
  // Reports on an operation that began at the given time and ends now. The report's failure either
  // happened during the operation, or happened earlier and has not been reported yet.
  ReadReport Settle(const Machine& machine, int64_t began_unix_milliseconds);
  // Skips the time since the last check, during which the machine must have read nothing.
  void SkipToNow();

 private:
  std::mutex mutex_;  // Guards the two members below.
  int64_t checked_until_ = UnixMilliseconds();
  std::optional<std::string> unreported_;
};

}  // namespace dsec
