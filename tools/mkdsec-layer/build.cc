#include "builder/build.h"

#include <csignal>
#include <cstdlib>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/process.h"
#include "layerstore/profile.h"
#include "layerstore/resolve.h"
#include "tools/common/interrupt.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"
#include "tools/mkdsec-layer/commands.h"

namespace dsec {
namespace {

struct BuildArguments {
  std::string layer;
  std::optional<std::string> prefix;
  std::optional<std::string> on;
  std::vector<std::string> only;
  std::vector<std::string> omit;
  std::vector<std::string> exclude;
  std::optional<std::string> owner;
  std::optional<std::string> profile_from;
  std::optional<std::string> threads;
  BuildOptions options;
};

SourceRules ParseRules(const BuildArguments& arguments) {
  SourceRules rules;
  const char* what = "--exclude";
  try {
    for (const std::string& pattern : arguments.exclude) rules.exclude.emplace_back(pattern);
    what = "--owner";
    if (arguments.owner) rules.owner = Owner::Parse(*arguments.owner);
    what = "SOURCE_DATE_EPOCH";
    const char* epoch = std::getenv(what);
    if (epoch != nullptr && *epoch != '\0') rules.latest_time = ParseCount(epoch, 0, INT64_MAX);
  } catch (const Error& error) {
    throw error.Within(what);
  }
  return rules;
}

Profile BorrowOrWarn(const StoreList& stores, const std::string& lender, const LayerRef& borrower) {
  Profile borrowed =
      BorrowProfile(*stores.front(), Resolve(ParseEnvironment(lender), stores), borrower);
  if (borrowed.traces.empty()) {
    Warn(lender + " has no profile to lend; record one with `dsec profile`");
  }
  return borrowed;
}

int Build(const BuildArguments& arguments, const Settings& settings) {
  BuildOptions options = arguments.options;
  options.tag = LayerRef::ParseTag(arguments.layer);
  options.prefix = arguments.prefix.value_or("");
  if (arguments.on) options.on = ParseEnvironment(*arguments.on);
  options.index_copies = settings.index_copies();
  options.selection = PathSelection(arguments.only, arguments.omit);
  options.rules = ParseRules(arguments);
  options.threads = arguments.threads
                        ? static_cast<unsigned>(ParseCount(*arguments.threads, 1, 1024))
                        : CoreCount();
  ProgressLine progress;
  options.on_progress = [&](const BuildProgress& so_far) {
    CheckInterrupt();
    if (!progress.Due()) return;
    progress.Show(fmt::format("{} entries, {} read, {} stored", so_far.entries,
                              FormatSize(so_far.read_bytes), FormatSize(so_far.written_bytes)));
  };
  // A limit on file size should fail the write, so that the build cleans up and says why.
  std::signal(SIGXFSZ, SIG_IGN);
  const StoreList stores = OpenStores(StoresToWrite(settings));
  Profile borrowed;
  if (arguments.profile_from) borrowed = BorrowOrWarn(stores, *arguments.profile_from, options.tag);
  Digest digest;
  RunInterruptibly([&] {
    const Cleanup clear([&] { progress.Clear(); });
    digest = BuildLayer(stores, options);
  });
  AddToProfile(*stores.front(), options.tag.PinnedTo(digest), borrowed);
  fmt::print("{}\n", digest.ToString());
  return 0;
}

}  // namespace

void AddBuild(Command program) {
  Command command = program.Subcommand("build", "Build a layer, and print its digest");
  auto& arguments = command.State<BuildArguments>();
  command.Argument("LAYER", arguments.layer, "KIND/NAME:VERSION");
  command.Argument(
      "SOURCE", arguments.options.source,
      "A directory, a tar (plain, gzip, zstd, xz or bzip2), an EROFS image, or - for a "
      "tar on standard input");
  command.Option("--prefix", "DIR", arguments.prefix, "Where the source goes in the layer");
  command.Option("--on", "ENV", arguments.on, "Resolve paths through this environment's links");
  command.Flag("--from-upper", arguments.options.from_upper,
               "SOURCE is an overlayfs writable layer, or a tar of one, that was mounted on the "
               "--on environment");
  command.Option(
      "--only", "PATH", arguments.only,
      "Of a writable layer, keep the changes at and under this path alone; may be repeated");
  command.Option("--omit", "PATH", arguments.omit,
                 "Of a writable layer, drop the changes at and under this path; may be repeated");
  command.Option("--exclude", "PATTERN", arguments.exclude,
                 "Leave out what matches, as in .gitignore; may be repeated");
  command.Option("--owner", "UID:GID", arguments.owner, "Give every entry this owner");
  command.Option("--profile-from", "ENV", arguments.profile_from,
                 "Start from this environment's profiles");
  command.Flag("--force", arguments.options.force, "Replace a version that has other content");
  command.Flag("--fresh", arguments.options.fresh, "Reuse no stored chunk; mends a damaged layer");
  command.Option("--threads", "N", arguments.threads,
                 "Threads that compress; one a core by default");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return Build(arguments, LoadSettings(flags)); });
}

}  // namespace dsec
