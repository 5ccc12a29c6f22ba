// Things that a user should hear of, and that are no failure.
#pragma once

#include <string_view>

namespace dsec {

// One line on standard error, after the program's name.
void Warn(std::string_view message);

// A daemon sends them to its log instead. Call it before any thread starts.
void SetWarningHandler(void (*handler)(std::string_view message));

}  // namespace dsec
