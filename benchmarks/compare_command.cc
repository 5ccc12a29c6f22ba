#include <fmt/core.h>

#include "base/error.h"
#include "base/text.h"
#include "benchmarks/baselines/archives.h"
#include "benchmarks/commands.h"
#include "benchmarks/harness/run_options.h"
#include "benchmarks/suites/start/suites.h"
#include "tools/common/settings.h"

namespace dsec {
namespace {

// Each sandbox of a burst costs a thread, and several mounts for the baselines.
constexpr uint64_t kLargestBurst = 4096;

struct CompareArguments {
  std::string environment;
  Words command;
  std::optional<std::string> shape;
  std::optional<std::string> burst;
  Words only;
  RunOptions options;
};

// An environment in a user's store. The benchmark never writes to that store.
class UserImage : public Image {
 public:
  UserImage(Session& session, std::string store, std::string environment, Job job)
      : session_(session),
        store_(std::move(store)),
        environment_(std::move(environment)),
        job_(std::move(job)) {
    // Fail early, with an error that names the user's own store.
    Inspect(store_, environment_);
    if (remote()) return;
    // The profiles that the benchmark records go to an overlay.
    overlay_ = MountOverlay(store_, session.NewDirectory());
    session.Publish("store", overlay_.target());
  }

  bool remote() const { return store_.find("://") != std::string::npos; }

  std::string Environment() override { return environment_; }

  std::string Store(const Shape& shape) override {
    return remote() ? store_ : session_.Url(shape, "store");
  }

  void RecordProfiles() override {
    if (remote() || std::exchange(profiled_, true)) return;
    Node earlier(session_, overlay_.target(), Profiles::kUsed);
    earlier.Run(environment_, job_);
    earlier.Stop();
  }

  Path Tree() override { return session_.scratch() / "tree"; }

  Path Archive(const std::string& format) override {
    Path archive = session_.scratch() / ("image." + format);
    if (!exists(archive)) {
      Compress(Tar(), format, archive);
      session_.Settle();
    }
    return archive;
  }

  // Call this before Tree() and Archive().
  void Export(const Node& node) {
    MakeTar(node.MountTree(environment_).target(), Tar());
    MakeDirectories(Tree());
    Unpack(Tar(), Tree());
    session_.Settle();
  }

 private:
  Path Tar() const { return session_.scratch() / "image.tar"; }

  Session& session_;
  const std::string store_;
  const std::string environment_;
  const Job job_;
  Mount overlay_;
  bool profiled_ = false;
};

// Asks a sandbox for its user, directory and variables, so that a chroot can have the same.
void LearnDefaults(const Node& node, const std::string& environment, Job& job) {
  const std::string script =
      R"sh(printf '%s\0' "$(id -u)" "$(id -g)" "$PWD" && cat /proc/$$/environ)sh";
  const std::string answer =
      OutputOf(node.Command({"dsec", "run", environment, "--", "sh", "-c", script}));
  const std::vector<std::string_view> fields = Split(answer, '\0');
  job.uid = static_cast<uid_t>(ParseCount(fields.at(0), 0, UINT32_MAX));
  job.gid = static_cast<gid_t>(ParseCount(fields.at(1), 0, UINT32_MAX));
  job.directory = fields.at(2);
  for (size_t i = 3; i < fields.size(); ++i) {
    const size_t equals = fields[i].find('=');
    if (equals == std::string::npos) continue;
    job.variables[std::string(fields[i].substr(0, equals))] = fields[i].substr(equals + 1);
  }
}

int Compare(const CompareArguments& arguments, const Settings& settings) {
  if (arguments.command.empty()) Fail(ErrorKind::kUsage, "give a command after `--`");
  if (settings.stores.size() > 1) {
    Fail(ErrorKind::kUsage, "several stores are set; choose the one to measure with --store");
  }
  const Shape shape = ParseShape(arguments.shape.value_or("near"));
  const size_t burst = ParseCount(arguments.burst.value_or("1"), 1, kLargestBurst);
  Session session = arguments.options.OpenSession();

  Job job{.command = arguments.command};
  UserImage image(session, settings.stores[0], arguments.environment, job);
  StartMethods methods(session, image, Chroot::Writes::kToOverlay);
  Report report{.title = arguments.environment + " -- " + Join(job.command, " ")};
  if (image.remote()) {
    report.notes.push_back(
        fmt::format("DSec read the store directly, and had only the profiles that are there. The "
                    "archives came from a local store of the shape {}.",
                    shape.name));
  }
  image.Export(methods.FullNode());
  if (!BestEffort([&] { LearnDefaults(methods.FullNode(), arguments.environment, job); })) {
    report.notes.emplace_back(
        "The image lacks sh, id or cat, so the baselines ran as root in /, with a standard PATH.");
  }
  AddComparison(report.plan, burst == 1 ? shape.name : fmt::format("{} x{}", shape.name, burst),
                methods, shape, std::vector(burst, job));
  // A way can be named without its group, since there is only one.
  Words only;
  for (const std::string& list : arguments.only) {
    for (const std::string_view way : Split(list, ',')) only.push_back(fmt::format("*/{}", way));
  }
  report.plan.Keep(only);
  arguments.options.RunAndPrint(session, report, [](const Trial&) { return true; });
  return 0;
}

}  // namespace

void DefineCompare(Command program) {
  Command command = program.Subcommand(
      "compare", "Compare ways to start your own command. The baselines run it outside a sandbox");
  auto& arguments = command.State<CompareArguments>();
  command.Argument("ENV", arguments.environment, "The environment");
  const SettingFlags& flags = AddSettingFlags(command);
  command.Option("--shape", "SHAPE", arguments.shape, kShapeHelp);
  command.Option("--burst", "N", arguments.burst, "Start N sandboxes at once, and time the last");
  command.Option("--only", "WAY,...", arguments.only, "Only these ways, such as native,profile");
  arguments.options.AddTo(command);
  command.Trailing(arguments.command);
  command.OnRun([&arguments, &flags] { return Compare(arguments, LoadSettings(flags)); });
}

}  // namespace dsec
