#include "launcher/runtime/timestamps.h"

#include <ctime>

#include "base/error.h"
#include "base/units.h"

namespace dsec {

std::string FormatTimestamp(int64_t unix_milliseconds) {
  std::string text = FormatTime(unix_milliseconds / 1000);
  return text.insert(text.size() - 1, fmt::format(".{:03}", unix_milliseconds % 1000));
}

int64_t ParseTimestamp(const std::string& text) {
  tm parts{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S.", &parts);
  if (rest == nullptr) Fail(ErrorKind::kDamaged, "'{}' is not a time", text);
  return timegm(&parts) * 1000 +
         static_cast<int64_t>(ParseCount(std::string_view(rest).substr(0, 3), 0, 999));
}

}  // namespace dsec
