#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/pacer.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"
#include "tools/dsec-sync/report.h"

namespace dsec {
namespace {

constexpr size_t kMaxListSize = 256 * kMiB;

struct Arguments {
  std::string from;
  std::string to;
  std::vector<std::string> environments;
  std::optional<std::string> list;
  std::optional<std::string> budget;
  std::optional<std::string> bwlimit;
  SyncOptions options;
  bool json = false;
};

std::vector<SyncRequest> ReadRequests(const Arguments& arguments) {
  std::vector<SyncRequest> requests;
  if (arguments.list == "-") {
    requests =
        ParseSyncList(ReadToEnd(STDIN_FILENO, "standard input", kMaxListSize), "standard input");
  } else if (arguments.list) {
    requests = ParseSyncList(ReadFile(*arguments.list, kMaxListSize), *arguments.list);
  }
  for (const std::string& environment : arguments.environments) requests.push_back({environment});
  return requests;
}

std::shared_ptr<ObjectStore> OpenLimited(const std::string& location, uint64_t bytes_per_second) {
  auto store = OpenStore(StoreLocation(location));
  if (bytes_per_second > 0) {
    store->SetPace(
        [pacer = std::make_shared<Pacer>(bytes_per_second)](size_t bytes) { pacer->Pass(bytes); });
  }
  return store;
}

// A sync needs no clean-up after a signal, because the next run reuses whatever has been copied.
int RunSync(const Arguments& arguments, const Settings& settings) {
  const Clock::time_point start = Clock::now();
  SyncOutcome outcome{.dry_run = arguments.options.dry_run};
  if (arguments.budget) outcome.budget = ParseSize(*arguments.budget);
  std::string_view rate = arguments.bwlimit ? std::string_view(*arguments.bwlimit) : "0";
  if (rate.ends_with("/s")) rate.remove_suffix(2);
  const auto from = OpenLimited(arguments.from, ParseSize(rate));
  const auto to = OpenLimited(arguments.to, ParseSize(rate));
  RequireParent(to->Name());
  if (from->Identity() == to->Identity())
    Fail(ErrorKind::kUsage, "FROM and TO are the same store; give two different stores");
  std::signal(SIGXFSZ, SIG_IGN);
  outcome.selection = SelectForSync(*from, ReadRequests(arguments), outcome.budget);

  SyncOptions options = arguments.options;
  options.index_copies = settings.index_copies();
  ProgressLine progress;
  options.on_progress = [&](const SyncReport& so_far) {
    if (!progress.Due()) return;
    const uint64_t bytes = so_far.totals.chunk_bytes + so_far.totals.profile_bytes;
    progress.Show(fmt::format(
        "{} of {} names, {} copied, {}/s",
        so_far.published.size() + so_far.unchanged + so_far.failures.size(),
        outcome.selection.refs.size(), FormatSize(bytes),
        FormatSize(static_cast<uint64_t>(static_cast<double>(bytes) / SecondsSince(start)))));
  };
  outcome.report = Sync(*from, *to, outcome.selection.refs, options);
  progress.Clear();
  outcome.seconds = SecondsSince(start);

  std::vector<SyncFailure>& failures = outcome.report.failures;
  failures.insert(failures.begin(), outcome.selection.failures.begin(),
                  outcome.selection.failures.end());
  (arguments.json ? PrintForPrograms : PrintForPeople)(outcome);
  std::fflush(stdout);
  for (const auto& [name, reason] : failures) {
    Warn(reason.find(name) == std::string::npos ? fmt::format("{}: {}", name, reason) : reason);
  }
  return failures.empty() ? 0 : 1;
}

void Define(Command command) {
  auto& arguments = command.State<Arguments>();
  command.Argument("FROM", arguments.from,
                   "The store to copy from: a directory, s3://BUCKET/PREFIX, or http(s)://");
  command.Argument("TO", arguments.to, "The store to copy to: a directory or s3://BUCKET/PREFIX");
  command.Argument("ENV", arguments.environments,
                   "Names or patterns; by default every name in FROM");
  command.Option(
      "--from-file", "LIST", arguments.list,
      "Sync the environments in this file, whose lines are ENV [USES]; - is standard input");
  command.Option("--budget", "SIZE", arguments.budget,
                 "Sync only the environments that cover the most uses within this size");
  command.Option("--bwlimit", "SIZE", arguments.bwlimit,
                 "Transfer at most this many bytes a second, such as 50M");
  command.Flag("--force", arguments.options.force,
               "Replace a version that has other content in TO");
  command.Flag("--dry-run", arguments.options.dry_run, "Print what would be copied");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddRootFlag(command);
  command.OnRun([&] { return RunSync(arguments, LoadSettings(flags)); });
}

}  // namespace
}  // namespace dsec

int main(int argc, char** argv) {
  return dsec::RunProgram(
      "dsec-sync", "Copies environments between stores, skipping chunks that the destination has",
      argc, argv, dsec::Define);
}
