// A client of QEMU's monitor protocol, QMP.
#pragma once

#include <mutex>
#include <nlohmann/json.hpp>

#include <atomic>
#include "base/units.h"
#include "launcher/agent/channel.h"

namespace dsec {

// Every wait has a timeout, and every reply has a size limit. Safe for concurrent use.
class Monitor {
 public:
  // The timeout is long, because a best-effort VM on a busy node may not be scheduled for a while.
  static constexpr Duration kTimeout = std::chrono::minutes(2);

  explicit Monitor(Fd socket);

  // Sends `descriptor` along with the command, unless it is -1.
  nlohmann::json Call(std::string_view command,
                      const nlohmann::json& arguments = nlohmann::json::object(),
                      int descriptor = -1);

  // Returns whether QEMU has announced that the guest shut down or rebooted. It does not block, and
  // works after QEMU has exited.
  bool GuestHasShutDown();
  // Takes the events that have arrived. Throws if QEMU has stopped the guest for an error.
  void ThrowIfStopped();
  int socket() const { return channel_.fd(); }

 private:
  void TakeEvents();
  nlohmann::json NextMessage(Clock::time_point deadline);

  std::mutex mutex_;
  agent::Channel channel_;
  uint64_t last_id_ = 0;
  bool guest_shut_down_ = false;
  std::atomic<bool> has_stopped_ = false;
};

}  // namespace dsec
