#pragma once

#include <mutex>
#include <nlohmann/json.hpp>

#include "base/units.h"
#include "launcher/agent/channel.h"

namespace dsec {

// A client of QEMU's QMP. Every wait and every reply is bounded. Safe for concurrent use.
class Monitor {
 public:
  // A VM of the idle class on a busy node may not run for a long time.
  static constexpr Duration kPatience = std::chrono::minutes(2);

  explicit Monitor(Fd socket);

  // `descriptor` is passed along, unless it is -1.
  nlohmann::json Call(std::string_view command,
                      const nlohmann::json& arguments = nlohmann::json::object(),
                      int descriptor = -1);

 private:
  nlohmann::json NextMessage(Clock::time_point deadline);

  std::mutex mutex_;
  agent::Channel channel_;
  uint64_t last_id_ = 0;
};

}  // namespace dsec
