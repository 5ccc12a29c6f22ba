// The pauses between the attempts of something that is retried.
#pragma once

#include <algorithm>
#include <random>
#include <utility>

#include "base/units.h"

namespace dsec {

// Each pause is about twice the one before, up to a limit.
class Backoff {
 public:
  Backoff(Duration first, Duration longest) : first_(first), longest_(longest), next_(first) {}

  // The result is random, between half and all of the nominal pause, so that clients which failed
  // together do not all return together.
  Duration Next() {
    const Duration nominal = std::exchange(next_, std::min(2 * next_, longest_));
    return nominal - Duration(std::random_device()() % ((nominal.count() / 2) + 1));
  }

  // Starts again from the first pause.
  void Reset() { next_ = first_; }

 private:
  Duration first_;
  Duration longest_;
  Duration next_;
};

}  // namespace dsec
