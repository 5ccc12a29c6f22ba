#include "benchmarks/harness/report.h"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/process.h"
#include "base/text.h"

namespace dsec {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string Machine() {
  std::string processor = "unknown processor";
  const std::string cpuinfo = ReadFileIfExists("/proc/cpuinfo").value_or("");
  for (const std::string_view line : Split(cpuinfo, '\n')) {
    if (line.starts_with("model name")) processor = Trim(line.substr(line.find(':') + 1));
  }
  utsname system{};
  uname(&system);
  return fmt::format("{} cores of {}, Linux {}", CoreCount(), processor, system.release);
}

std::string FormatBytes(double bytes) {
  return bytes == 0 ? "-" : FormatSize(static_cast<uint64_t>(bytes));
}

struct UnitStyle {
  const char* name;
  std::string (*format)(double);
};

UnitStyle StyleOf(Unit unit) {
  switch (unit) {
    case Unit::kRatio:
      return {"ratio", [](double value) { return fmt::format("{:.3f}x", value); }};
    case Unit::kShare:
      return {"share", [](double value) { return fmt::format("{:.1f}%", value * 100); }};
    case Unit::kSeconds:
      return {"seconds", FormatSeconds};
    case Unit::kCount:
      return {"count", [](double value) { return fmt::format("{:.0f}", value); }};
    case Unit::kBytes:
      break;
  }
  return {"bytes", [](double value) { return FormatSize(static_cast<uint64_t>(value)); }};
}

Rows TrialRows(const std::vector<Trial>& trials) {
  Rows rows = {{"TRIAL", "TIME", "SPREAD", "RUNS", "REQUESTS", "FETCHED", "WRITTEN", "MEMORY"}};
  for (const Trial& trial : trials) {
    if (!trial.skipped.empty()) {
      rows.push_back({trial.name(), "skipped: " + trial.skipped});
      continue;
    }
    const Series& series = trial.series;
    const Sample median = series.Median();
    rows.push_back({trial.name(), FormatSeconds(median.seconds),
                    FormatSeconds(series.Fastest()) + " to " + FormatSeconds(series.Slowest()),
                    std::to_string(series.samples.size()),
                    median.requests == 0 ? "-" : fmt::format("{:.0f}", median.requests),
                    FormatBytes(median.fetched_bytes), FormatBytes(median.written_bytes),
                    FormatBytes(median.memory_bytes)});
  }
  return rows;
}

Rows FigureRows(const std::vector<Figure>& figures) {
  Rows rows = {{"FIGURE", "MEASURED", "TARGET", "RESULT", "MEANING"}};
  for (const Figure& figure : figures) {
    if (!figure.skipped.empty()) {
      rows.push_back({figure.name, "-", "-", "skipped", figure.skipped});
      continue;
    }
    const Verdict& verdict = figure.verdict;
    const auto format = StyleOf(verdict.unit).format;
    if (std::isinf(verdict.limit)) {
      rows.push_back({figure.name, format(verdict.value), "-", "-", figure.meaning});
      continue;
    }
    rows.push_back({figure.name, format(verdict.value),
                    (verdict.at_least ? ">= " : "<= ") + format(verdict.limit),
                    verdict.met() ? "met" : "MISSED", figure.meaning});
  }
  return rows;
}

Json ToJson(const Sample& sample) {
  Json json = {{"seconds", sample.seconds},
               {"requests", std::llround(sample.requests)},
               {"fetched_bytes", std::llround(sample.fetched_bytes)},
               {"written_bytes", std::llround(sample.written_bytes)},
               {"memory_bytes", std::llround(sample.memory_bytes)}};
  for (const auto& [name, value] : sample.details)
    json["details"][name] = value == std::floor(value) ? Json(std::llround(value)) : Json(value);
  return json;
}

Json ToJson(const Trial& trial) {
  if (!trial.skipped.empty()) return {{"name", trial.name()}, {"skipped", trial.skipped}};
  Json json = {{"name", trial.name()},
               {"median", ToJson(trial.series.Median())},
               {"fastest_seconds", trial.series.Fastest()},
               {"slowest_seconds", trial.series.Slowest()}};
  for (const Sample& sample : trial.series.samples) json["runs"].push_back(ToJson(sample));
  return json;
}

Json ToJson(const Figure& figure) {
  if (!figure.skipped.empty()) return {{"name", figure.name}, {"skipped", figure.skipped}};
  const Verdict& verdict = figure.verdict;
  return {{"name", figure.name},       {"meaning", figure.meaning},
          {"trials", figure.trials},   {"unit", StyleOf(verdict.unit).name},
          {"measured", verdict.value}, {verdict.at_least ? "at_least" : "at_most", verdict.limit},
          {"met", verdict.met()}};
}

}  // namespace

void PrintReport(const Report& report) {
  fmt::print("{}\n{}\n\n", Printable(report.title), Machine());
  PrintTable(TrialRows(report.plan.trials));
  if (!report.plan.figures.empty()) {
    fmt::print("\n");
    PrintTable(FigureRows(report.plan.figures));
  }
  for (const std::string& note : report.notes) fmt::print("\n{}\n", Printable(note));
}

Json ToJson(const Report& report) {
  Json json = {{"title", report.title},
               {"machine", Machine()},
               {"notes", report.notes},
               {"trials", Json::array()},
               {"figures", Json::array()}};
  for (const Trial& trial : report.plan.trials) json["trials"].push_back(ToJson(trial));
  for (const Figure& figure : report.plan.figures) json["figures"].push_back(ToJson(figure));
  return json;
}

std::string FormatSeconds(double seconds) {
  if (std::abs(seconds) >= 0.9995) return fmt::format("{:.2f} s", seconds);
  return fmt::format("{:.{}f} ms", seconds * 1000, std::abs(seconds) < 0.1 ? 1 : 0);
}

}  // namespace dsec
