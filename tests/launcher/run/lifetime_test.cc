// Signals, timeouts, and what is left afterwards.
#include <fmt/core.h>
#include <poll.h>

#include <csignal>

#include "base/error.h"
#include "tests/launcher/sandbox_fixture.h"

namespace dsec {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class Lifetime : public SandboxTest {
 protected:
  // A tree that would outlive its shell, and takes no hint.
  static constexpr const char* kStubborn =
      "trap '' TERM HUP INT; echo x >/tmp/left-behind; setsid sleep 600 & "
      "(sleep 600 &); echo ready; ";

  // Watches every process below `pid`.
  static void WatchDescendants(pid_t pid, std::vector<Fd>& watched) {
    const std::string parent = fmt::format("\nPPid:\t{}\n", pid);
    for (const std::string& name : ListDirectory(Path("/proc"))) {
      std::string status;
      BestEffort([&] { status = ReadFile(Path("/proc") / name / "status"); });
      if (status.find(parent) == std::string::npos || std::isdigit(name[0]) == 0) continue;
      // The daemon is on the host.
      if (ReadFile(Path("/proc") / name / "uid_map") == ReadFile("/proc/self/uid_map")) continue;
      watched.push_back(OpenPidFd(std::stoi(name)));
      WatchDescendants(std::stoi(name), watched);
    }
  }

  static bool AllEnded(const std::vector<Fd>& processes) {
    return std::ranges::all_of(processes, [](const Fd& process) {
      pollfd ended{.fd = process.get(), .events = POLLIN};
      return poll(&ended, 1, 0) == 1;
    });
  }

  std::string WrittenFiles() const {
    return RunCommand({"find", node_.root(), "-xdev", "-name", "left-behind"}).out;
  }
};

TEST_F(Lifetime, SignalsReachTheCommand) {
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM}) {
    Running running = Start(fmt::format("trap 'exit 50' {}; echo ready; sleep 600 & wait", signal));
    running.dsec.Signal(signal);
    EXPECT_EQ(running.dsec.Wait(), 50) << signal;
  }
}

TEST_F(Lifetime, ACommandWithNoHandlerDiesOfTheSignal) {
  Running running = Start("echo ready; exec sleep 600");
  running.dsec.Signal(SIGTERM);
  EXPECT_EQ(running.dsec.Wait(), 128 + SIGTERM);
}

TEST_F(Lifetime, OrphansAreReaped) {
  EXPECT_EQ(Shell("orphan=$(sh -c 'sleep 0.05 >/dev/null & echo $!'); "
                  "while [ -e /proc/$orphan ]; do sleep 0.01; done; exit 9",
                  {"--timeout", "60"})
                .status,
            9);
}

TEST_F(Lifetime, TimeoutEndsAStubbornTree) {
  const CommandResult result = Shell(std::string(kStubborn) + "wait", {"--timeout", "500ms"});
  EXPECT_EQ(result.status, 124);
  EXPECT_THAT(result.err, HasSubstr("timeout of 0.5 s"));
}

TEST_F(Lifetime, TimeoutHoldsWhileNobodyReadsTheOutput) {
  Running running = Start("echo ready; exec yes", {"--timeout", "2s"});
  std::vector<Fd> processes;
  WatchDescendants(running.dsec.pid(), processes);
  EXPECT_TRUE(Eventually([&] { return AllEnded(processes); }));
  ReadToEnd(running.output.get(), "the output");
  EXPECT_EQ(running.dsec.Wait(), 124);
}

TEST_F(Lifetime, NothingOutlivesTheCommand) {
  Output("true");  // The daemon and its layers do stay.
  const std::string mounts = ReadFile("/proc/self/mountinfo");
  Running running = Start("trap exit USR1; " + std::string(kStubborn) + "wait");
  std::vector<Fd> processes;
  WatchDescendants(running.dsec.pid(), processes);
  ASSERT_EQ(processes.size(), 4);
  ASSERT_THAT(WrittenFiles(), Not(IsEmpty()));
  EXPECT_EQ(ReadFile("/proc/self/mountinfo"), mounts);

  running.dsec.Signal(SIGUSR1);
  running.dsec.Wait();
  EXPECT_TRUE(AllEnded(processes));
  EXPECT_THAT(WrittenFiles(), IsEmpty());
}

TEST_F(Lifetime, NothingOutlivesAKilledLauncher) {
  Running running = Start(std::string(kStubborn) + "wait");
  std::vector<Fd> processes;
  WatchDescendants(running.dsec.pid(), processes);
  ASSERT_EQ(processes.size(), 4);
  ASSERT_THAT(WrittenFiles(), Not(IsEmpty()));

  running.dsec.Signal(SIGKILL);
  EXPECT_TRUE(Eventually([&] { return AllEnded(processes); }));
  EXPECT_TRUE(Eventually([&] { return WrittenFiles().empty(); }));
}

TEST_F(Lifetime, ManyStartAtOnceOnAColdNode) {
  std::vector<Process> runs(24);
  for (size_t i = 0; i < runs.size(); ++i) {
    runs[i] = node_.Spawn(RunLine(fmt::format("mkdir /mine && exit {}", 10 + i)));
  }
  for (size_t i = 0; i < runs.size(); ++i) EXPECT_EQ(runs[i].Wait(), 10 + i);
}

}  // namespace
}  // namespace dsec
