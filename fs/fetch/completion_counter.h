// Helpers for waiting until several asynchronous fetches have finished.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <optional>

#include "base/error.h"

namespace dsec {

// Receives null if the work succeeded, and otherwise the error.
using Completion = std::function<void(const Error*)>;

// Calls `done` after `count` calls of Report(), with the first error that was reported.
class CompletionCounter {
 public:
  CompletionCounter(size_t count, Completion done) : left_(count), done_(std::move(done)) {}

  void Report(const Error* error) {
    if (error != nullptr && !failed_.exchange(true)) error_ = *error;
    if (--left_ == 0) done_(error_ ? &*error_ : nullptr);
  }

 private:
  std::atomic<size_t> left_;
  std::atomic<bool> failed_ = false;
  std::optional<Error> error_;
  const Completion done_;
};

// Calls `start` with a Completion, blocks until that Completion is called, and throws its error, if
// any.
inline void Await(const std::function<void(Completion)>& start) {
  const auto finished = std::make_shared<std::promise<std::optional<Error>>>();
  auto result = finished->get_future();
  start([finished](const Error* error) {
    finished->set_value(error != nullptr ? std::optional(*error) : std::nullopt);
  });
  if (const std::optional<Error> error = result.get()) throw Error(*error);
}

}  // namespace dsec
