// `dsec-bench check-store`: tries everything that DSec needs from a filesystem, in a temporary
// store.
#include <unistd.h>

#include <atomic>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/process.h"
#include "base/thread_pool.h"
#include "benchmarks/commands.h"
#include "benchmarks/harness/trial_store.h"
#include "benchmarks/harness/variants.h"
#include "layerstore/backends/usrbio.h"

namespace dsec {
namespace {

constexpr size_t kRacingBuilders = 8;

struct CheckStoreArguments {
  std::string directory;
  std::optional<std::string> size;
  bool json = false;
};

// Each check returns what it measured, or throws.
class Checks {
 public:
  Checks(const Path& directory, size_t size)
      : session_({}, std::nullopt), store_(directory), bytes_(SeededBytes(1, size)) {}

  std::string Publish() const { return Rate(Build("base/first:1", bytes_).seconds); }

  std::string Race() const {
    std::atomic<size_t> winners = 0;
    ParallelFor(kRacingBuilders, kRacingBuilders, [&](size_t i) {
      try {
        Build("base/raced:1", std::to_string(i));
        ++winners;
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kConflict) throw;
      }
    });
    if (winners != 1) Fail("{} of the builders won", winners.load());
    return "";
  }

  std::string Share() const {
    const double before = BytesUnder(store_.path());
    Build("base/second:1", Part());
    const auto added = static_cast<uint64_t>(BytesUnder(store_.path()) - before);
    if (added > Part().size() / 2) Fail("the second layer added {}", FormatSize(added));
    return "added " + FormatSize(added);
  }

  std::string Verify() const {
    return Rate(Measure(Command({"mkdsec-layer", "verify", "--no-fsck", "base/first:1"})).seconds);
  }

  std::string Usrbio() const {
    const Launch read = Command({"mkdsec-layer", "cat", "base/raced:1", "file"});
    const CommandResult result = RunCommand(read.command, {.variables = read.variables});
    if (result.status != 0 || !result.err.empty())
      Fail("{}", result.err.substr(0, result.err.find('\n')));
    return "";
  }

  std::string MountAndRead() const {
    const Node node(session_, store_.path(), Profiles::kIgnored);
    const Mount mounted = node.MountTree("base/first:1");
    const Clock::time_point start = Clock::now();
    if (ReadFile(mounted.target() / "file") != bytes_)
      Fail("the mounted file differs from what was written");
    return Rate(SecondsSince(start));
  }

  std::string Collect() const {
    const double before = BytesUnder(store_.path());
    Measure(Command({"mkdsec-layer", "rm", "base/first:1"}));
    Measure(Command({"mkdsec-layer", "gc", "--grace", "0s"}));
    Measure(Command({"mkdsec-layer", "verify", "--no-fsck"}));
    const double after = BytesUnder(store_.path());
    if (after > before * 0.8) Fail("the store did not shrink");
    return "freed " + FormatSize(static_cast<uint64_t>(before - after));
  }

 private:
  std::string_view Part() const { return std::string_view(bytes_).substr(0, bytes_.size() / 3); }

  // The builder's own files belong on a local disk, not on the filesystem under test.
  Launch Command(Words command) const {
    Launch launch = store_.Command(std::move(command));
    launch.variables["DSEC_ROOT"] = session_.scratch() / "builder";
    return launch;
  }

  Sample Build(const std::string& layer, std::string_view content) const {
    Launch build = Command({"mkdsec-layer", "build", layer, "-"});
    build.variables[kStatusByKindVariable] = "1";
    build.feed = [content](int fd) { WriteOneFile(content, fd); };
    return Measure(build);
  }

  std::string Rate(double seconds) const {
    return FormatSize(static_cast<uint64_t>(static_cast<double>(bytes_.size()) / seconds)) + "/s";
  }

  Session session_;
  TrialStore store_;
  std::string bytes_;
};

int CheckStore(const CheckStoreArguments& arguments) {
  const uint64_t size = ParseSize(arguments.size.value_or("256M"));
  if (size < 8 * kMiB || size > 8 * kGiB) Fail(ErrorKind::kUsage, "give a --size from 8M to 8G");
  Open(arguments.directory, O_RDONLY | O_DIRECTORY);
  const Path directory = std::filesystem::canonical(arguments.directory);
  const Checks checks(directory, size);
  std::vector<std::pair<const char*, std::string (Checks::*)() const>> steps = {
      {"a layer is published", &Checks::Publish},
      {"of eight builders of one version, one wins", &Checks::Race},
      {"another name shares its chunks", &Checks::Share},
      {"every hash is right", &Checks::Verify},
      {"a mount shows the right bytes", &Checks::MountAndRead},
      {"garbage is collected, and the rest stays whole", &Checks::Collect}};
  const bool on_3fs = IsOn3fs(directory);
  if (on_3fs) steps.emplace_back("reads go through USRBIO", &Checks::Usrbio);

  Json results = Json::array();
  std::vector<Words> rows;
  size_t failures = 0;
  for (const auto& [name, step] : steps) {
    Words& row = rows.emplace_back(Words{"passed", name, ""});
    try {
      row[2] = (checks.*step)();
    } catch (const Error& error) {
      StopIfInterrupted();
      row = {"FAILED", name, error.what()};
      ++failures;
    }
    results.push_back({{"check", name}, {"passed", row[0] == "passed"}, {"detail", row[2]}});
  }
  if (!on_3fs) rows.push_back({"skipped", "reads go through USRBIO", "this is not a 3FS mount"});
  arguments.json ? PrintJson({{"is_3fs", on_3fs}, {"checks", results}}) : PrintTable(rows);
  return failures == 0 ? 0 : 1;
}

}  // namespace

void DefineCheckStore(Command program) {
  Command command =
      program.Subcommand("check-store", "Check that a filesystem, such as 3FS, can hold a store");
  auto& arguments = command.State<CheckStoreArguments>();
  command.Argument("DIR", arguments.directory,
                   "It works in a new directory there, and removes that");
  command.Option("--size", "SIZE", arguments.size,
                 "Of the layer that it writes and reads; 256M by default");
  command.Flag("--json", arguments.json, "Print JSON");
  command.OnRun([&arguments] { return CheckStore(arguments); });
}

}  // namespace dsec
