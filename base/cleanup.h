#pragma once

#include <functional>
#include <utility>

#include "base/error.h"

namespace dsec {

// Runs an action when it goes out of scope, unless cancelled. The action's errors are dropped.
class Cleanup {
 public:
  Cleanup() = default;
  explicit Cleanup(std::function<void()> action) : action_(std::move(action)) {}
  Cleanup(Cleanup&& other) noexcept : action_(std::exchange(other.action_, nullptr)) {}
  Cleanup& operator=(Cleanup&& other) noexcept {
    std::swap(action_, other.action_);
    return *this;
  }
  ~Cleanup() {
    if (action_) BestEffort(action_);
  }

  void Cancel() { action_ = nullptr; }

 private:
  std::function<void()> action_;
};

}  // namespace dsec
