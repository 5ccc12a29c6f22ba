#include "launcher/run/run.h"

#include <fmt/core.h>
#include <sys/mount.h>
#include <unistd.h>

#include "launcher/run/foreground.h"

namespace dsec {

Outcome RunSandbox(const RunRequest& request,
                   const std::function<void(EnvironmentMount&, const Outcome&)>& afterwards) {
  CheckUlimitsOnThisMachine(request.system.ulimits);
  // The mount needs the container's user namespace, yet can only be released after the container.
  std::optional<EnvironmentMount> environment;
  OneShotContainer container;

  MountOptions options = request.mount;
  options.owners = container.owners();
  options.attributes |= MOUNT_ATTR_NODEV;
  options.user = fmt::format("the sandbox of process {}", getpid());
  options.command = request.process.arguments;
  environment.emplace(options);

  const ProcessSpec process =
      ResolveProcess(request.process, environment->defaults(), ChooseStreamLayout(request.terminal),
                     request.forward_input);
  CommandStreams streams = container.Prepare(
      [&](const Path& place) { environment->AttachAt(place); }, process, request.system);
  Outcome outcome = RunInForeground(container, std::move(streams), request.timeout);
  if (afterwards) afterwards(*environment, outcome);
  return outcome;
}

}  // namespace dsec
