// The timestamps of the API and the trajectory logs, such as "2026-03-01T12:00:00.250Z".
#pragma once

#include <cstdint>
#include <string>

namespace dsec {

std::string FormatTimestamp(int64_t unix_milliseconds);
int64_t ParseTimestamp(const std::string& text);

}  // namespace dsec
