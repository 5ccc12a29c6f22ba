#include "fs/log/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/notice.h"

namespace dsec {
namespace {

// We lock here instead of in spdlog, since ThreadSanitizer cannot see locks inside that library.
std::mutex mutex;

spdlog::logger& Logger() {
  static auto* const logger = [] {
    auto* made = new spdlog::logger("", std::make_shared<spdlog::sinks::stdout_sink_st>());
    made->set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","pid":%P,%v)",
                      spdlog::pattern_time_type::utc);
    // On a full disk, spdlog would otherwise print its own errors into the log file.
    made->set_error_handler([](const std::string&) {});
    return made;
  }();
  return *logger;
}

}  // namespace

void Log(Severity severity, std::string_view event,
         std::initializer_list<std::pair<std::string_view, std::string_view>> fields) {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::info, spdlog::level::warn,
                                                   spdlog::level::err};
  BestEffort([&] {
    nlohmann::ordered_json record = {{"event", event}};
    for (const auto& [name, value] : fields) record[std::string(name)] = value;
    const std::string text = record.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    const std::scoped_lock lock(mutex);
    // Skip the opening brace, which the pattern has already written.
    Logger().log(kLevels[static_cast<int>(severity)],
                 spdlog::string_view_t(&text[1], text.size() - 1));
  });
}

void StartLog() {
  SetWarningHandler(
      [](std::string_view message) { Log(Severity::kWarning, "warning", {{"message", message}}); });
}

}  // namespace dsec
