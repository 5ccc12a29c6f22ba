// Types for asking whether reads of a sandbox's layers have failed or have been slow.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/units.h"

namespace dsec {

// Where the period starts for failures and for waits, in Unix milliseconds. The period ends now.
struct ReadPeriod {
  int64_t failures_since = 0;
  int64_t waits_since = 0;
};

struct ReadReport {
  // False if the daemon no longer serves the sandbox's layers, so that they can never be read
  // again.
  bool has_layers = true;
  // The error of a failed read that the sandbox was waiting for.
  std::optional<std::string> failure;
  // How long readers of these layers, in any sandbox, waited for a store.
  Duration waited{};
  // How long one of those stores was failing or slow to answer.
  Duration troubled{};
};

}  // namespace dsec
