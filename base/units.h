// Sizes and durations, as users write and read them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace dsec {

constexpr uint64_t kKiB = 1024;
constexpr uint64_t kMiB = 1024 * kKiB;
constexpr uint64_t kGiB = 1024 * kMiB;

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::milliseconds;

// "64M", "1.5 GiB" or "4096". Units are powers of 1024. Anything else is a usage error.
uint64_t ParseSize(std::string_view text);
// "250ms", "30s", "5m", "2h" or "7d". A bare number is seconds. Anything else is a usage error.
Duration ParseDuration(std::string_view text);
// A whole number from `least` to `most`. Anything else is a usage error.
uint64_t ParseCount(std::string_view text, uint64_t least, uint64_t most);

// "12.3 MiB".
std::string FormatSize(uint64_t bytes);
// "2026-03-01T12:00:00Z".
std::string FormatTime(int64_t unix_seconds);

int64_t UnixSeconds();
int64_t UnixMilliseconds();

inline double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

constexpr uint64_t DivideUp(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit; }
constexpr uint64_t RoundUp(uint64_t value, uint64_t unit) { return DivideUp(value, unit) * unit; }

}  // namespace dsec
