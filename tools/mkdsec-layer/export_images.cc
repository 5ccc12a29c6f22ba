#include "tools/mkdsec-layer/export_images.h"

#include "base/notice.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "builder/oci/image_list.h"
#include "builder/oci_export/destination.h"
#include "builder/oci_export/exporter.h"
#include "layerstore/read/resolve.h"
#include "tools/common/interrupt.h"
#include "tools/common/output.h"
#include "tools/mkdsec-layer/list_file.h"

namespace dsec {
namespace {

struct ExportJob {
  size_t line = 0;
  std::string environment;
  std::string target;
  Destination destination;
  ExportResult result;
  std::string error;
};

Json DescribeExport(const ExportJob& job) {
  Json object = Json::object();
  if (job.line > 0) object["line"] = job.line;
  object["name"] = job.environment;
  object["destination"] = job.target;
  if (!job.error.empty()) {
    object["error"] = job.error;
    return object;
  }
  object["digest"] = job.result.manifest.ToString();
  object["layers"] = job.result.layers;
  object["written"] = job.result.written;
  return object;
}

// Each line is ENV DESTINATION. Repeated lines are skipped.
std::vector<ExportJob> ParseExportList(std::string_view text) {
  std::vector<ExportJob> jobs;
  std::map<std::string, ExportJob> holders;
  size_t number = 0;
  for (const std::string_view whole : Split(text, '\n')) {
    ExportJob job{++number};
    const std::string_view line = ContentOfLine(whole);
    if (line.empty()) continue;
    job.environment = line.substr(0, line.find_first_of(" \t"));
    job.target = Trim(line.substr(job.environment.size()));
    try {
      if (job.target.empty()) Fail("it has no destination; write ENV DESTINATION");
      job.destination = Destination::Parse(job.target, job.environment);
      if (job.destination.IsStandardOutput())
        Fail("a list cannot write to standard output; name a file");
      const auto [holder, is_new] = holders.try_emplace(job.destination.Identity(), job);
      if (holder->second.environment != job.environment) {
        Fail("line {} writes {} too; give one of them another tag", holder->second.line,
             holder->first);
      }
      if (!is_new) continue;
    } catch (const Error& error) {
      job.error = error.what();
    }
    jobs.push_back(std::move(job));
  }
  return jobs;
}

// The state that the exports of one command share. Safe for concurrent use.
class ExportSession {
 public:
  ExportSession(const ImageExportFlags& flags, const Settings& settings, size_t total)
      : stores_(OpenStores(settings.stores)),
        exporter_(stores_),
        sinks_(flags.plain_http),
        total_(total) {}

  void Run(ExportJob& job) {
    const auto tick = [this] {
      CheckInterrupt();
      const std::scoped_lock lock(mutex_);
      if (progress_.Due()) progress_.Show(fmt::format("{} of {} images", done_, total_));
    };
    const auto warn = [this](const std::string& message) { Print([&] { Warn(message); }); };
    const Environment environment = Resolve(ParseEnvironment(job.environment), stores_);
    job.result = exporter_.Export(environment, *sinks_.Open(job.destination), job.destination.name,
                                  {tick, warn});
    const std::scoped_lock lock(mutex_);
    ++done_;
  }

  void Print(const std::function<void()>& print) {
    const std::scoped_lock lock(mutex_);
    progress_.Clear();
    print();
  }

  void Finish() { sinks_.Finish(); }

 private:
  const StoreList stores_;
  Exporter exporter_;
  ImageSinks sinks_;
  const size_t total_;
  std::mutex mutex_;  // Guards all below.
  ProgressLine progress_;
  size_t done_ = 0;
};

}  // namespace

void ExportImage(const std::string& environment, const std::string& destination,
                 const ImageExportFlags& flags, const Settings& settings) {
  ExportJob job{0, environment, destination, Destination::Parse(destination, environment)};
  RunInterruptibly([&] {
    ExportSession exports(flags, settings, 1);
    exports.Run(job);
    exports.Finish();
  });
  if (job.destination.IsStandardOutput()) return;
  flags.json ? PrintJson(DescribeExport(job)) : fmt::print("{}\n", job.result.manifest.ToString());
}

void ExportListedImages(const ImageExportFlags& flags, const Settings& settings) {
  const size_t at_once = ParseJobs(flags.jobs);
  const ListFile list = ListFile::Read(flags.list.value());
  std::vector<ExportJob> jobs = ParseExportList(list.text);
  if (jobs.empty()) Fail("{} lists no image; write lines of ENV DESTINATION", list.name);
  RunInterruptibly([&] {
    ExportSession exports(flags, settings, jobs.size());
    ParallelFor(jobs.size(), at_once, [&](size_t i) {
      ExportJob& job = jobs[i];
      try {
        if (job.error.empty()) exports.Run(job);
      } catch (const std::exception& error) {
        CheckInterrupt();
        job.error = error.what();
      }
      exports.Print([&] {
        if (!job.error.empty()) {
          list.Complain(job.line, job.error);
        } else if (!flags.json) {
          fmt::print("{} {}\n", Printable(job.target), job.result.manifest.ToString());
          std::fflush(stdout);
        }
      });
    });
    exports.Finish();
  });
  Json report = Json::array();
  for (const ExportJob& job : jobs) report.push_back(DescribeExport(job));
  if (flags.json) PrintJson(report);
  const auto failed =
      std::ranges::count_if(jobs, [](const ExportJob& job) { return !job.error.empty(); });
  if (failed > 0)
    Fail("{} of {} images failed; run the same command again to retry them", failed, jobs.size());
}

}  // namespace dsec
