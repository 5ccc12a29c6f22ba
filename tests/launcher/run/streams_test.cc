// Input, output and terminals.
#include <sys/ioctl.h>
#include <termios.h>

#include <csignal>
#include <cstdlib>

#include "base/error.h"
#include "tests/launcher/sandbox_fixture.h"

namespace dsec {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using Streams = SandboxTest;

TEST_F(Streams, InputNeedsTheFlag) {
  EXPECT_EQ(Shell("cat", {}, "typed").out, "");
  EXPECT_EQ(Shell("cat", {"-i"}, "typed").out, "typed");
}

TEST_F(Streams, LargeBinaryDataPassesBothWays) {
  const std::string data = ReadFile(tree() / "bin/busybox");
  EXPECT_TRUE(Shell("cat", {"-i"}, data).out == data);
  EXPECT_EQ(Shell("exit 3", {"-i"}, data).status, 3);
}

TEST_F(Streams, AnyUserOpensThemByName) {
  const std::string script = "cat /dev/stdin >/dev/stdout; echo b >/dev/stderr";
  EXPECT_THAT(Shell(script, {"-i", "-u", "ann"}, "a"), testing::FieldsAre(0, "a", "b\n"));
  EXPECT_THAT(Shell("su ann -c '" + script + "'", {"-i"}, "a"), testing::FieldsAre(0, "a", "b\n"));
}

TEST_F(Streams, OutputAndErrorsToOnePlaceKeepTheirOrder) {
  Words line = RunLine("for i in $(seq 300); do echo $i; echo $i >&2; done");
  line.insert(line.begin(), {"sh", "-c", "\"$@\" 2>&1", "sh"});
  std::string expected;
  for (int i = 1; i <= 300; ++i) expected += fmt::format("{0}\n{0}\n", i);
  EXPECT_EQ(node_.MustRun(line), expected);
}

TEST_F(Streams, WhatTheCommandStartedMayWriteAfterItsEnd) {
  EXPECT_EQ(Output("echo one; (sleep 0.2; echo two) &"), "one\ntwo\n");
  EXPECT_EQ(Output("sleep 1000 & echo started"), "started\n");
}

TEST_F(Streams, OursMayBeClosed) {
  Words line = RunLine("cat; echo lost; exit 9", {"-i"});
  line.insert(line.begin(), {"sh", "-c", "\"$@\" <&- >&- 2>&-", "sh"});
  EXPECT_EQ(node_.Run(line).status, 9);
}

TEST_F(Streams, AReaderWhoLeavesEndsTheCommand) {
  Running running = Start("echo ready; exec yes");
  running.output.Reset();
  EXPECT_EQ(running.dsec.Wait(), 128 + SIGPIPE);

  running = Start("stty -onlcr; echo ready; exec yes", {"-t"});
  running.output.Reset();
  EXPECT_EQ(running.dsec.Wait(), 128 + SIGHUP);
}

TEST_F(Streams, LostOutputIsOurFailure) {
  Words line = RunLine("echo lost");
  line.insert(line.begin(), {"sh", "-c", "\"$@\" >/dev/full", "sh"});
  ExpectRefusal(node_.Run(line), 125, "No space left");
}

TEST_F(Streams, TerminalComesFromTheSandboxsOwnDevpts) {
  EXPECT_EQ(Output("tty; echo $TERM; stty size; echo x >/dev/tty; echo y >/dev/stderr",
                   {"-t", "-u", "ann"}),
            "/dev/pts/0\r\nxterm\r\n24 80\r\nx\r\ny\r\n");
}

TEST_F(Streams, PipedInputEndsOnATerminalToo) {
  EXPECT_THAT(Shell("wc -c", {"-it"}, "one\ntwo").out, EndsWith("7\r\n"));
}

// Runs `dsec` on a controlling terminal that the test holds.
class OnTerminal : public SandboxTest {
 protected:
  Process StartOnTerminal(const std::string& script, const Words& flags = {}) {
    Check(unlockpt(master_.get()), "cannot unlock a terminal");
    slave_ = Open(ptsname(master_.get()), O_RDWR | O_NOCTTY);
    Words line = RunLine(script, flags);
    line.insert(line.begin(), {"setsid", "--ctty"});
    const int fd = slave_.get();
    return node_.Spawn(line, {.descriptors = {{0, fd}, {1, fd}, {2, fd}}});
  }

  void Resize(unsigned short rows, unsigned short columns) const {
    const winsize size{rows, columns};
    Check(ioctl(master_.get(), TIOCSWINSZ, &size), "cannot resize a terminal");
  }
  bool IsRaw() const {
    termios mode{};
    Check(tcgetattr(slave_.get(), &mode), "cannot read a terminal's mode");
    return (mode.c_lflag & (ICANON | ECHO | ISIG)) == 0;
  }
  void Type(std::string_view keys) const { WriteAll(master_.get(), keys, "a terminal"); }
  std::string See(std::string_view marker) const { return ReadThrough(master_.get(), marker); }

  Fd master_ = Open("/dev/ptmx", O_RDWR | O_NOCTTY);
  Fd slave_;
};

TEST_F(OnTerminal, TheSandboxDoesNotGetOurs) {
  Process dsec = StartOnTerminal(
      "for n in 0 1 2; do test -t $n && echo leaked; done; cat /dev/tty; echo end", {"-i"});
  EXPECT_THAT(See("end"), testing::AllOf(HasSubstr("No such device"), Not(HasSubstr("leaked"))));
  EXPECT_EQ(dsec.Wait(), 0);
}

TEST_F(OnTerminal, SizeFollowsOurs) {
  Resize(33, 101);
  Process dsec = StartOnTerminal(
      "trap 'stty size; echo again; exit' WINCH; stty size; echo first; sleep 600 & wait", {"-it"});
  EXPECT_EQ(See("first"), "33 101\r\nfirst");
  Resize(50, 132);
  EXPECT_THAT(See("again"), HasSubstr("50 132"));
}

TEST_F(OnTerminal, KeysPassRawAndTheModeIsRestored) {
  Process dsec = StartOnTerminal("echo ready; read word; echo got-$word; exec sleep 600", {"-it"});
  See("ready");
  EXPECT_TRUE(IsRaw());
  Type("it\r");
  See("got-it");
  Type("\3");
  EXPECT_EQ(dsec.Wait(), 128 + SIGINT);
  EXPECT_FALSE(IsRaw());
}

TEST_F(OnTerminal, ModeIsRestoredAfterASignal) {
  Process dsec = StartOnTerminal("echo ready; exec sleep 600", {"-it"});
  See("ready");
  dsec.Signal(SIGTERM);
  EXPECT_EQ(dsec.Wait(), 128 + SIGTERM);
  EXPECT_FALSE(IsRaw());
}

TEST_F(OnTerminal, InterruptKeyReachesTheWholeJob) {
  Process dsec = StartOnTerminal("trap : INT; sh -c 'echo ready; exec sleep 600'; exit 9");
  See("ready");
  Type("\3");
  EXPECT_EQ(dsec.Wait(), 9);
}

}  // namespace
}  // namespace dsec
