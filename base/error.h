// The project's one error convention: whatever fails throws an Error, whose text is one line that
// names the cause, the object and, where there is one, the remedy.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <chrono>
#include <stdexcept>
#include <string>

namespace dsec {

// What a caller can do about an error. The numbers pass between processes of different releases.
enum class ErrorKind {
  kFailed,
  kUsage,        // The user's words were wrong. Programs exit with 2.
  kNotFound,     // The thing is known to be absent.
  kDamaged,      // The bytes fail their hash or cannot be parsed. Another copy may be good.
  kUnavailable,  // Trying again later may work.
  kConflict,     // The request is well formed, but does not fit the state of things.
  kContent,      // The files that were given, or that a sandbox made, are the cause.
  kForbidden,    // It is someone else's.
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, int error_number = 0)
      : std::runtime_error(message), kind_(kind), error_number_(error_number) {}

  ErrorKind kind() const { return kind_; }
  // Whether the thing itself is gone or damaged, as opposed to out of reach.
  bool IsLoss() const { return kind_ == ErrorKind::kNotFound || kind_ == ErrorKind::kDamaged; }
  // The errno behind this error, or 0.
  int error_number() const { return error_number_; }

  // How long a server asked us to wait before the next request. It is zero if it did not say.
  std::chrono::milliseconds retry_after() const { return retry_after_; }
  Error WithRetryAfter(std::chrono::milliseconds pause) const {
    Error error = *this;
    error.retry_after_ = pause;
    return error;
  }

  // The same error, with "`context`: " in front.
  Error Within(const std::string& context) const;

 private:
  ErrorKind kind_;
  int error_number_;
  std::chrono::milliseconds retry_after_{};
};

// "`operation`: what `error_number` means", and the remedy where the number implies one.
Error SystemError(int error_number, const std::string& operation);

template <typename... Args>
[[noreturn]] void Fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void Fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorKind::kFailed, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void FailErrno(fmt::format_string<Args...> format, Args&&... args) {
  const int error_number = errno;
  throw SystemError(error_number, fmt::format(format, std::forward<Args>(args)...));
}

// Returns the result of a system call, or throws with errno if it is negative.
template <typename Result, typename... Args>
Result Check(Result result, fmt::format_string<Args...> format, Args&&... args) {
  if (result < 0) FailErrno(format, std::forward<Args>(args)...);
  return result;
}

// Runs `action` and returns whether it succeeded. For clean-up and hints, whose failure must not
// replace the result of the real work.
template <typename Action>
bool BestEffort(const Action& action) noexcept {
  try {
    action();
    return true;
  } catch (...) {
    return false;
  }
}

}  // namespace dsec
