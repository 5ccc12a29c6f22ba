#include "base/notice.h"

#include <fmt/core.h>

#include <cerrno>

#include "base/text.h"

namespace dsec {
namespace {

void (*warning_handler)(std::string_view) = [](std::string_view message) {
  fmt::print(stderr, "{}: {}\n", program_invocation_short_name, Printable(message));
};

}  // namespace

void Warn(std::string_view message) { warning_handler(message); }

void SetWarningHandler(void (*handler)(std::string_view message)) { warning_handler = handler; }

}  // namespace dsec
