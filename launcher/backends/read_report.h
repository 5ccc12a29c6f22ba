// What the reads of its layers have cost a sandbox.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/units.h"

namespace dsec {

// Both are Unix milliseconds, and it ends now.
struct ReadPeriod {
  int64_t failures_since = 0;
  int64_t waits_since = 0;
};

struct ReadReport {
  // If not, they can never be read again.
  bool has_layers = true;
  // Of a read that it waited for.
  std::optional<std::string> failure;
  // By any reader of its layers, for a store.
  Duration waited{};
};

}  // namespace dsec
