#include <cstdio>

#include "base/error.h"
#include "base/text.h"
#include "launcher/run/plain_container.h"
#include "tools/dsec/commands/subcommands.h"
#include "tools/dsec/run/command_flags.h"

namespace dsec {
namespace {

void Publish(EnvironmentMount& environment, const Outcome& outcome) {
  // A command that failed or timed out has still shown what it reads. One that never started has
  // not.
  if (!outcome.explanation.empty() && outcome.status != kStatusTimedOut) return;
  const std::vector<PublishedProfile> profiles = environment.PublishProfile();
  for (const PublishedProfile& profile : profiles) {
    fmt::print(stderr, "dsec: published a profile of {}: {} {}, {} stored\n",
               Printable(profile.layer), profile.files, profile.files == 1 ? "file" : "files",
               FormatSize(profile.stored_bytes));
  }
  if (profiles.empty()) fmt::print(stderr, "dsec: the command read nothing to publish\n");
}

}  // namespace

void AddProfile(Command& program) {
  Command command = program.Subcommand(
      "profile", "Run a command, and publish what it reads so that later starts prefetch it");
  auto& flags = command.State<CommandFlags>();
  flags.AddTo(command);
  const SettingFlags& settings = AddSettingFlags(command, {"driver", "idle_timeout"});
  const std::string& environment = AddEnvironment(command);
  command.OnRun([&flags, &settings, &environment] {
    MountOptions mount = MountOptionsFor(LoadSettings(settings), environment);
    mount.record = true;
    return Report(RunInPlainContainer(mount, {}, flags.Options(), Publish));
  });
}

}  // namespace dsec
