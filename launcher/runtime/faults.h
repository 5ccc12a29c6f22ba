// What the node has done to a sandbox, which must never pass for the sandbox's own doing.
#pragma once

#include <mutex>

#include "launcher/backends/backend.h"
#include "launcher/runtime/json.h"

namespace dsec {

// The reads of its layers that have failed for a sandbox. One that a background process met is kept
// for the next command, which may depend on that process's work. Safe for concurrent use.
//
// If the machine turns out to be broken for good, Look() and Settle() close its link, which makes
// the sandbox fail, and throw.
class PlatformFaults {
 public:
  // After a restart, with each record of the log.
  void Replay(const Json& record);

  // Returns a failure that is new, for the log.
  std::optional<std::string> Look(const Machine& machine);
  // For what began then, and ends now. The failure is one that it met, or that nothing has
  // reported.
  ReadReport Settle(const Machine& machine, int64_t began_unix_milliseconds);
  // For a machine that has read nothing since the last look.
  void SkipToNow();

 private:
  std::mutex mutex_;  // Guards the two below.
  int64_t looked_until_ = UnixMilliseconds();
  std::optional<std::string> unreported_;
};

}  // namespace dsec
