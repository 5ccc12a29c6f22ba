// `dsec run` with flags for which it starts a server of its own.
#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "tests/launcher/sandbox_fixture.h"

namespace dsec {
namespace {

using testing::FieldsAre;
using testing::HasSubstr;
using PrivateRun = SandboxTest;

TEST_F(PrivateRun, AppliesLimitsAndBackends) {
  EXPECT_THAT(Shell("cat; exit 3", {"-i", "--pids", "50", "--cpus", "0.5"}, "in"),
              FieldsAre(3, "in", ""));
  EXPECT_THAT(Shell("exec tail /dev/zero", {"--memory", "32M"}),
              FieldsAre(128 + SIGKILL, "", HasSubstr("memory")));
  EXPECT_EQ(Output("echo called", {"--backend", "fncall"}), "called\n");
}

TEST_F(PrivateRun, ShowsWhatAPlainContainerDoesWhoeverStartsIt) {
  const std::string script =
      "ulimit -a; umask; env | sort; cut -d ' ' -f 19,41 /proc/self/stat; cat /etc/hosts "
      "/proc/self/oom_score_adj /proc/self/personality /proc/self/cgroup; ls /dev; "
      "stat -fc %b /dev/shm";
  const Words flags = {"--hostname=box", "--add-host=db:10.0.0.5", "--shm-size=1M",
                       "--ulimit=nofile=70:80"};
  const std::string plain = Output(script, flags);
  EXPECT_THAT(plain, HasSubstr("10.0.0.5\tdb\n127.0.1.1\tbox\n"));
  EXPECT_THAT(plain, testing::EndsWith("\n256\n"));
  EXPECT_THAT(plain, testing::ContainsRegex("-n\\)? +70\n"));
  for (const char* more : {"--class=latency", "--pids=99", "--network=none"}) {
    Words line = RunLine(script, flags);
    line.insert(line.begin() + 2, more);
    line.insert(line.begin(), {"sh", "-c",
                               "umask 77; ulimit -S -s 1024; ulimit -S -n 200; exec nice setarch "
                               "-R choom -n 500 -- \"$@\"",
                               "-"});
    EXPECT_EQ(node_.MustRun(line), plain) << more;
  }
}

TEST_F(PrivateRun, CommitsOnlyAfterSuccess) {
  EXPECT_THAT(Shell("echo bad >/made; false", {"--commit", "env/made:1"}),
              FieldsAre(1, "", HasSubstr("is not made")));
  EXPECT_THAT(Shell("echo good >/made", {"--commit", "env/made:1"}),
              FieldsAre(0, "", HasSubstr("committed env/made:1 as sha256:")));
  EXPECT_EQ(node_.MustRun({"dsec", "run", "env/made:1", "--", "cat", "/made"}), "good\n");
}

TEST_F(PrivateRun, EndsItsSandboxWhenKilled) {
  const std::string seconds = "600." + std::to_string(getpid());
  const auto runs = [&] {
    return std::ranges::any_of(ListDirectory(Path("/proc")), [&](const std::string& name) {
      std::string line;
      BestEffort([&] { line = ReadFile(Path("/proc") / name / "cmdline"); });
      return line == fmt::format("sleep{0}{1}{0}", '\0', seconds);
    });
  };
  Running running = Start("echo ready; exec sleep " + seconds, {"--pids", "50"});
  ASSERT_TRUE(Eventually(runs));
  running.dsec.Signal(SIGKILL);
  EXPECT_TRUE(Eventually([&] { return !runs(); }));
}

}  // namespace
}  // namespace dsec
