// The command line of `dsec run`, and its exit statuses.
#include "tests/launcher/sandbox_fixture.h"

namespace dsec {
namespace {

using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;
using RunCommandLine = SandboxTest;

TEST_F(RunCommandLine, PassesTheStatusOn) {
  EXPECT_EQ(Shell("true").status, 0);
  EXPECT_EQ(Shell("exit 37").status, 37);
  EXPECT_EQ(Shell("kill -KILL $$").status, 137);
}

TEST_F(RunCommandLine, KeepsTheStatusWhenItsParentIgnoresChildren) {
  Words line = RunLine("exit 37");
  line.insert(line.begin(), {"env", "--ignore-signal=CHLD"});
  EXPECT_EQ(node_.Run(line).status, 37);
}

TEST_F(RunCommandLine, ArgumentsStayText) {
  EXPECT_EQ(node_.MustRun({"dsec", "run", "--backend", "container", "--network", "none", Image(),
                           "--", "printf", "[%s]", "", "--", "-e", "$HOME *", "a\n\xff"}),
            "[][--][-e][$HOME *][a\n\xff]");
}

TEST_F(RunCommandLine, VariablesAreTheSandboxsOwn) {
  node_.SetVariable("PASSED", "on");
  node_.SetVariable("WITHHELD", "secret");
  EXPECT_THAT(node_.MustRun({"dsec", "run", "-e", "A=1", "-e", "A=x=y,z", "-e", "PASSED", "-e",
                             "NOT_SET", Image(), "--", "env"}),
              MatchesRegex("A=x=y,z\nHOME=/root\nHOSTNAME=[0-9a-f]{12}\nPASSED=on\n"
                           "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n"));
}

TEST_F(RunCommandLine, TakesUserAndGroupsFromTheImage) {
  const std::string who = "echo $(id -u) $(id -g) $(grep Groups /proc/self/status) $HOME";
  EXPECT_EQ(Output(who), "0 0 Groups: 0 /root\n");
  EXPECT_EQ(Output(who, {"-u", "ann"}), "1000 100 Groups: 29 100 /home/ann\n");
  EXPECT_EQ(Output(who, {"-u", "3000000000:7"}), "3000000000 7 Groups: 7 /\n");
}

TEST_F(RunCommandLine, MakesAMissingWorkingDirectory) {
  EXPECT_EQ(Output("pwd"), "/\n");
  EXPECT_EQ(Output("pwd", {"-w", "/new/deep dir", "-u", "ann"}), "/new/deep dir\n");
}

TEST_F(RunCommandLine, HonoursTheEnvironmentsDefaults) {
  MakeDirectories(tree() / "opt");
  WriteFile(tree() / "opt/tool", "#!/bin/sh\necho $(id -un) $PWD $A\n", 0755);
  node_.MustRun({"mkdsec-layer", "compose", "env/task:1", Image(), "--env", "A=image",
                 "--path-append", "/opt", "--workdir", "/etc", "--user", "ann"});
  EXPECT_EQ(node_.MustRun({"dsec", "run", "env/task:1", "--", "tool"}), "ann /etc image\n");
  EXPECT_EQ(node_.MustRun({"dsec", "run", "-u", "root", "-w", "/tmp", "-e", "A=flag", "env/task:1",
                           "--", "tool"}),
            "root /tmp flag\n");
}

TEST_F(RunCommandLine, SaysWhyACommandCannotStart) {
  WriteFile(tree() / "bin/plain", "echo", 0644);
  WriteFile(tree() / "bin/garbage", "echo", 0755);
  WriteFile(tree() / "bin/script", "#!/bin/python\n", 0755);
  const auto run = [&](const char* name) {
    return node_.Run({"dsec", "run", Image(), "--", name});
  };
  ExpectRefusal(run("absent"), 127, "no 'absent' on its PATH");
  ExpectRefusal(run("/absent"), 127, "no '/absent'");
  ExpectRefusal(run(""), 127, "no ''");
  ExpectRefusal(run("script"), 127, "interpreter");
  ExpectRefusal(run("plain"), 126, "/bin/plain: Permission denied");
  ExpectRefusal(run("/etc"), 126, "/etc: Permission denied");
  ExpectRefusal(run("garbage"), 126, "Exec format error");
}

TEST_F(RunCommandLine, RefusesBadInputWith125) {
  const std::pair<Words, const char*> cases[] = {
      {{"--memory", "lots"}, "--memory"},
      {{"--cpus", "0"}, "--cpus"},
      {{"--commit", "base/x:1"}, "snapshot/NAME"},
      {{"--timeout", "soon"}, "--timeout"},
      {{"--timeout", "0"}, "--timeout"},
      {{"--frobnicate"}, "--frobnicate"},
      {{"-e", "=1"}, "NAME=VALUE"},
      {{"-w", "relative"}, "'relative'"},
      {{"-w", "/etc/passwd"}, "/etc/passwd"},
      {{"-u", ""}, "-u"},
      {{"-u", "bob"}, "'bob'"},
      {{"-u", "4000000000"}, "4000000000"},
  };
  for (const auto& [flags, words] : cases) ExpectRefusal(Shell("echo ran", flags), 125, words);
  ExpectRefusal(node_.Run({"dsec", "run", "base/absent:1", "--", "true"}), 125, "base/absent:1");
  ExpectRefusal(node_.Run({"dsec", "run", Image()}), 125, "no command");
}

TEST_F(RunCommandLine, WorksWithBothDrivers) {
  EXPECT_EQ(Output("echo ok", {"--driver", "loop", "--idle-timeout", "0"}), "ok\n");
  EXPECT_EQ(Output("echo ok", {"--driver", "auto"}), "ok\n");
}

TEST_F(RunCommandLine, ProfilePublishesWhatRanAndKeepsItsStatus) {
  ExpectRefusal(node_.Run({"dsec", "profile", Image(), "--", "absent"}), 127, "no 'absent'");
  const CommandResult result =
      node_.Run({"dsec", "profile", Image(), "--", "sh", "-c", "echo ran; exit 3"});
  EXPECT_THAT(result,
              testing::FieldsAre(3, "ran\n", HasSubstr("published a profile of base/small")));
}

TEST_F(RunCommandLine, ProfileFromTakesAnEnvironment) {
  EXPECT_EQ(Output("echo ran", {"--profile-from", Image()}), "ran\n");
  ExpectRefusal(Shell("echo ran", {"--profile-from", "not a name"}), 125, "not a name");
}

TEST(Program, LoadsNoHeavyLibrary) {
  const CommandResult libraries = RunCommand({"ldd", ProgramPath("dsec")});
  ASSERT_THAT(libraries.out, HasSubstr("libc.so"));
  for (const char* name : {"libcurl", "librocksdb", "libcrypto", "libssl"}) {
    EXPECT_THAT(libraries.out, Not(HasSubstr(name)));
  }
}

}  // namespace
}  // namespace dsec
