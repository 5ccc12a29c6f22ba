#include "base/units.h"

#include <charconv>
#include <cmath>
#include <ctime>
#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

struct Quantity {
  double number = 0;
  std::string unit;  // In lower case.
};

std::optional<Quantity> ParseQuantity(std::string_view text) {
  text = Trim(text);
  if (text.empty() || text[0] < '0' || text[0] > '9') return std::nullopt;
  Quantity quantity;
  const auto [rest, error] =
      std::from_chars(text.begin(), text.end(), quantity.number, std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;
  for (const char letter : Trim({rest, text.end()})) {
    quantity.unit += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return quantity;
}

}  // namespace

uint64_t ParseSize(std::string_view text) {
  if (const auto quantity = ParseQuantity(text)) {
    double bytes = quantity->number;
    for (const std::string prefix : {"", "k", "m", "g", "t", "p"}) {
      const std::string& unit = quantity->unit;
      if ((unit == prefix || unit == prefix + "b" || unit == prefix + "ib") && bytes < 0x1p62) {
        return static_cast<uint64_t>(bytes);
      }
      bytes *= 1024;
    }
  }
  Fail(ErrorKind::kUsage, "'{}' is not a size; write one like 64M or 200G", text);
}

Duration ParseDuration(std::string_view text) {
  constexpr std::pair<std::string_view, double> kMilliseconds[] = {
      {"ms", 1}, {"", 1e3}, {"s", 1e3}, {"m", 60e3}, {"h", 3600e3}, {"d", 86400e3}};
  // The limit is one century, since three centuries overflow a nanosecond clock.
  constexpr double kCentury = 36500 * 86400e3;
  if (const auto quantity = ParseQuantity(text)) {
    for (const auto& [unit, scale] : kMilliseconds) {
      if (quantity->unit == unit && quantity->number * scale <= kCentury) {
        return Duration(std::llround(quantity->number * scale));
      }
    }
  }
  Fail(ErrorKind::kUsage, "'{}' is not a duration; write one like 30s, 5m or 7d", text);
}

uint64_t ParseCount(std::string_view text, uint64_t least, uint64_t most) {
  uint64_t count = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || rest != text.end() || count < least || count > most) {
    Fail(ErrorKind::kUsage, "'{}' is not a whole number from {} to {}", text, least, most);
  }
  return count;
}

std::string FormatSize(uint64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  for (; bytes >= kMiB; bytes /= 1024, ++prefix) value /= 1024;
  return fmt::format("{:.1f} {}iB", value, *prefix);
}

std::string FormatTime(int64_t unix_seconds) {
  std::tm parts{};
  char text[64];
  if (gmtime_r(&unix_seconds, &parts) == nullptr) return std::to_string(unix_seconds);
  return {text, std::strftime(text, sizeof text, "%FT%TZ", &parts)};
}

int64_t UnixSeconds() { return std::time(nullptr); }

int64_t UnixMilliseconds() {
  return std::chrono::floor<Duration>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace dsec
