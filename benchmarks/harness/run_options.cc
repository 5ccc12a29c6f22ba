#include "benchmarks/harness/run_options.h"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace dsec {

void RunOptions::AddTo(Command& command) {
  command.Option("--runs", "N", runs_, "How often to run each trial; 3 by default");
  command.Option("--work", "DIR", work_,
                 "Work in DIR, on a local disk; `reference` keeps its inputs there");
  command.Flag("--json", json_, "Print JSON in place of tables");
  command.Option("--svg", "FILE", svg_, "Also draw a chart of the start times");
  command.Option("--request-log", "FILE", request_log_, "Write a line for each request served");
}

Session RunOptions::OpenSession() const {
  Runs();
  if (svg_) {
    const Path path = std::filesystem::absolute(*svg_);
    if (is_directory(path)) Fail("{} is a directory; name a file for the chart", *svg_);
    Check(access(path.parent_path().c_str(), W_OK), "cannot write the chart {}", *svg_);
  }
  if (work_) MakeDirectories(*work_);
  return {work_.value_or(""), request_log_};
}

Path RunOptions::WorkDirectory(const Session& session) const {
  return work_ ? Path(*work_) : session.scratch();
}

void RunOptions::RunAndPrint(const Session& session, Report& report,
                             bool (*charted)(const Trial&)) const {
  ProgressLine progress;
  report.plan.Run(Runs(), [&](const Trial& trial) {
    const std::string text =
        fmt::format("{}, run {} of {}", trial.name(), trial.series.samples.size() + 1, Runs());
    progress.Show(text);
    session.Log("# " + text);
  });
  progress.Clear();
  json_ ? PrintJson(ToJson(report)) : PrintReport(report);
  if (svg_) {
    std::vector<Trial> trials = report.plan.trials;
    std::erase_if(trials, std::not_fn(charted));
    WriteFile(*svg_, DrawChart(report.title, trials));
  }
}

size_t RunOptions::Runs() const { return ParseCount(runs_.value_or("3"), 1, 1000); }

}  // namespace dsec
