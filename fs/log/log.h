// The daemon's log, which is one JSON object per line on standard output. Safe for concurrent use.
#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

namespace dsec {

enum class Severity { kInfo, kWarning, kError };

// `event` is a fixed name that operators can match. A field may contain any bytes.
void Log(Severity severity, std::string_view event,
         std::initializer_list<std::pair<std::string_view, std::string_view>> fields = {});

// Sends the output of Warn() to the log. Call this before any thread starts.
void StartLog();

}  // namespace dsec
