#include "builder/layer/build.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "layerstore/publish/profile_transfer.h"
#include "layerstore/read/profile_store.h"
#include "layerstore/read/resolve.h"
#include "tools/common/interrupt.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"
#include "tools/mkdsec-layer/commands.h"

namespace dsec {
namespace {

constexpr size_t kMaxExclusionsSize = kMiB;
constexpr size_t kUnmatchedShown = 8;

struct BuildArguments {
  std::string layer;
  std::optional<std::string> prefix;
  std::optional<std::string> on;
  std::vector<std::string> only;
  std::vector<std::string> omit;
  std::vector<std::string> exclude;
  std::vector<std::string> exclude_from;
  std::optional<std::string> owner;
  std::optional<std::string> profile_from;
  std::optional<std::string> project;
  std::optional<std::string> threads;
  bool with_lower = false;
  BuildOptions options;
};

// The user who runs this command, or who ran sudo.
Owner InvokingUser() {
  const char* uid = std::getenv("SUDO_UID");
  const char* gid = std::getenv("SUDO_GID");
  if (getuid() != 0 || uid == nullptr || gid == nullptr) return {getuid(), getgid()};
  return Owner::Parse(fmt::format("{}:{}", uid, gid));
}

SourceRules ParseRules(const BuildArguments& arguments, const LayerRef& tag) {
  SourceRules rules;
  std::string what;
  try {
    for (const std::string& file : arguments.exclude_from) {
      what = "--exclude-from " + file;
      rules.exclude.AddFile(ReadFile(file, kMaxExclusionsSize));
    }
    what = "--exclude";
    for (const std::string& pattern : arguments.exclude) rules.exclude.Add(pattern);
    what = "--owner";
    if (arguments.owner && arguments.owner != "keep") rules.owner = Owner::Parse(*arguments.owner);
    // A sandbox runs as root, and git refuses to work in a checkout that another user owns.
    std::error_code absent;
    if (!arguments.owner && tag.kind() == Kind::kWorkspace && !arguments.options.from_upper &&
        std::filesystem::is_directory(arguments.options.source, absent)) {
      rules.becomes_root = InvokingUser();
    }
    what = "SOURCE_DATE_EPOCH";
    const char* epoch = std::getenv(what.c_str());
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

void WarnOfUnmatched(const Exclusions& exclusions) {
  std::vector<std::string> patterns = exclusions.Unmatched();
  if (patterns.empty()) return;
  const size_t count = patterns.size();
  // Show the last patterns, because those from --exclude come last and matter most.
  if (count > kUnmatchedShown) patterns.erase(patterns.begin(), patterns.end() - kUnmatchedShown);
  Warn(fmt::format("{} matched nothing{} '{}'", Counted(count, "pattern"),
                   count > kUnmatchedShown ? ", such as" : ":", Join(patterns, "', '")));
}

int Build(const BuildArguments& arguments, const Settings& settings) {
  BuildOptions options = arguments.options;
  options.tag = LayerRef::ParseTag(arguments.layer);
  options.prefix = arguments.prefix.value_or("");
  options.project = arguments.project.value_or("");
  if (arguments.on) options.on = ParseEnvironment(*arguments.on);
  options.index_copies = settings.index_copies();
  options.selection = PathSelection(arguments.only, arguments.omit);
  if (arguments.with_lower && arguments.only.empty())
    Fail(ErrorKind::kUsage, "--with-lower needs --only, with the paths to take");
  if (arguments.with_lower) options.selection.IncludeLower();
  options.rules = ParseRules(arguments, options.tag);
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
  // Let a file size limit fail the write instead of killing us, so that the build cleans up and
  // says why.
  std::signal(SIGXFSZ, SIG_IGN);
  const StoreList stores = OpenStores(StoresToWrite(settings));
  Profile borrowed;
  if (arguments.profile_from) borrowed = BorrowOrWarn(stores, *arguments.profile_from, options.tag);
  Digest digest;
  RunInterruptibly([&] {
    const Cleanup clear([&] { progress.Clear(); });
    digest = BuildLayer(stores, options);
  });
  WarnOfUnmatched(options.rules.exclude);
  LendProfile(*stores.front(), options.tag.PinnedTo(digest), borrowed);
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
      "A directory, a tar, compressed or not, an EROFS image, or - for a tar on standard input");
  command.Option("--prefix", "DIR", arguments.prefix,
                 "The directory of the layer in which to put the source");
  command.Option("--on", "ENV", arguments.on, "Resolve paths through this environment's links");
  command.Flag("--from-upper", arguments.options.from_upper,
               "SOURCE is an overlayfs writable layer, or a tar of one, that was mounted on the "
               "--on environment");
  command.Option(
      "--only", "PATH", arguments.only,
      "With --from-upper, keep only the changes at and under this path; may be repeated");
  command.Flag("--with-lower", arguments.with_lower,
               "Keep all that the --only paths hold, also what came from the --on environment");
  command.Option("--omit", "PATH", arguments.omit,
                 "With --from-upper, drop the changes at and under this path; may be repeated");
  command.Option("--exclude", "PATTERN", arguments.exclude,
                 "Leave out the files that match this pattern, as in .gitignore; may be repeated");
  command.Option("--exclude-from", "FILE", arguments.exclude_from,
                 "Read --exclude patterns from a file, such as .gitignore; may be repeated");
  command.Option(
      "--owner", "UID:GID|keep", arguments.owner,
      "Give every entry this owner. Without it, your own files in a workspace become root's");
  command.Option("--profile-from", "ENV", arguments.profile_from,
                 "Copy this environment's prefetch profiles to the new layer");
  command.Option("--project", "NAME", arguments.project,
                 "Let only this project start or replace the layer through a server");
  command.Flag("--force", arguments.options.force, "Replace a version that has other content");
  command.Flag("--fresh", arguments.options.fresh,
               "Store every chunk again instead of reusing stored ones");
  command.Option("--threads", "N", arguments.threads,
                 "The number of compression threads; one for each core by default");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return Build(arguments, LoadSettings(flags)); });
}

}  // namespace dsec
