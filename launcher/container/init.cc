#include "launcher/container/init.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "launcher/container/command.h"
#include "launcher/container/confine.h"
#include "launcher/container/file_tree.h"
#include "launcher/container/init_steps.h"
#include "launcher/container/protocol.h"
#include "layerstore/core/codec.h"

namespace dsec {
namespace {

// Returns the command's status.
int AwaitCommand(int control, pid_t command) {
  sigset_t child_ended;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  sigprocmask(SIG_BLOCK, &child_ended, nullptr);
  const Fd endings(Check(signalfd(-1, &child_ended, SFD_NONBLOCK), "cannot watch the command"));
  while (true) {
    signalfd_siginfo ignored{};
    if (read(endings.get(), &ignored, sizeof ignored) < 0 && errno != EAGAIN) {
      FailErrno("cannot watch the command");
    }
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
      if (ended != command) continue;
      return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    }
    pollfd watched[] = {{.fd = control, .events = POLLIN}, {.fd = endings.get(), .events = POLLIN}};
    Check(TEMP_FAILURE_RETRY(poll(watched, 2, -1)), "cannot watch the command");
    if (watched[0].revents == 0) continue;
    const std::string order = Hear(control).bytes;
    const bool to_group = order.at(0) == static_cast<char>(InitMessage::kSignalGroup);
    // Just after its start, the command has no group of its own yet.
    if (!to_group || kill(-command, order.at(1)) != 0) kill(command, order.at(1));
  }
}

PreparedCommand Build(int control) {
  LeaveHostAndBecomeRoot(control);
  // If our parent has died already, `control` tells.
  Check(prctl(PR_SET_PDEATHSIG, SIGKILL), "cannot tie the sandbox to its parent");
  HideHostsCgroups();
  const std::string order = Hear(control).bytes.substr(1);  // kPrepare
  SystemSettings settings;
  ProcessSpec process;
  Decoder(order, "command")(settings, process);
  process.variables.try_emplace("HOSTNAME", settings.hostname);
  EnterFileTree(settings);
  FilterSystemCalls();
  return {std::move(process), std::move(settings.ulimits)};
}

}  // namespace

void RunInit(int control) noexcept {
  int status = kStatusOurFailure;
  BestEffort([&] {
    std::optional<PreparedCommand> command;
    SetUpOrReport(control, [&] { command = Build(control); });
    try {
      Tell(control, InitMessage::kReady, {}, command->outer_ends());
      Hear(control);  // kStart
      status = AwaitCommand(control, command->Start(control));
      command->AwaitLateOutput();
    } catch (const std::exception& error) {
      Tell(control, InitMessage::kFailure, error.what());
    }
  });
  _exit(status);
}

}  // namespace dsec
