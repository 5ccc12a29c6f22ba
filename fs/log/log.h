// The daemon's log: one JSON object a line, on standard output. Safe for concurrent use.
#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

namespace dsec {

enum class Severity { kInfo, kWarning, kError };

// `event` is a fixed name that operators can match. Any bytes may stand in a field.
void Log(Severity severity, std::string_view event,
         std::initializer_list<std::pair<std::string_view, std::string_view>> fields = {});

// Also sends warnings there. Call it before any thread starts.
void StartLog();

}  // namespace dsec
