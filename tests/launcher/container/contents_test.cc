// What programs find in a sandbox, whatever the image has or lacks.
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/mount.h"
#include "tests/launcher/sandbox_fixture.h"

namespace dsec {
namespace {

using std::filesystem::create_symlink;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;
using Contents = SandboxTest;

TEST_F(Contents, HasTheKernelsFilesystems) {
  EXPECT_EQ(Output("for m in /proc /sys /dev /dev/pts /dev/shm /dev/mqueue; do "
                   "awk -v m=$m '$2 == m { print $3, substr($4, 1, 2) }' /proc/mounts; done"),
            "proc rw\nsysfs ro\ntmpfs rw\ndevpts rw\ntmpfs rw\nmqueue rw\n");
}

TEST_F(Contents, TheHostMayHaveCoveredPartsOfProcAndSys) {
  const Mount in_proc("/dev/null", "/proc/version", "", MS_BIND);
  const Mount in_sys("tmpfs", "/sys/bus", "tmpfs");
  EXPECT_EQ(Output("test -d /sys/bus/cpu; head -c 5 /proc/version"), "Linux");
}

TEST_F(Contents, HasTheUsualDevicesForEveryUser) {
  EXPECT_EQ(Output("echo $(ls /dev)"),
            "core fd full mqueue null ptmx pts random shm stderr stdin stdout tty urandom zero\n");
  EXPECT_EQ(Output("echo >/dev/null; ! echo 2>/dev/null >/dev/full; echo x >/dev/shm/x; "
                   "for d in zero random urandom; do head -c 3 /dev/$d; done | wc -c; "
                   "exec 3<>/dev/ptmx; stat -c '%u %a' /dev/null /dev/pts/0",
                   {"-u", "ann"}),
            "9\n0 666\n1000 620\n");
}

TEST_F(Contents, HasLoopbackAloneAndKnowsItsOwnName) {
  EXPECT_THAT(Output("ip -o link show up"), MatchesRegex("1: lo: [^\n]*\n"));
  EXPECT_EQ(
      Output("echo $(hostname) $HOSTNAME | tr ' ' '\\n' | cat - /etc/hostname | uniq | wc -l"),
      "1\n");
  EXPECT_THAT(Output("ping -c 1 127.0.0.1; grep -w $(hostname) /etc/hosts; "
                     "grep -w localhost /etc/hosts; test -f /etc/resolv.conf"),
              HasSubstr("1 packets received"));
  EXPECT_NE(Output("hostname"), Output("hostname"));
}

TEST_F(Contents, AnyUserMayListenOnALowPort) {
  EXPECT_EQ(Output("echo served >/tmp/page; httpd -p 127.0.0.1:80 -h /tmp; "
                   "wget -q -O - http://127.0.0.1/page",
                   {"-u", "ann"}),
            "served\n");
}

TEST_F(Contents, KeepsLargeOwners) {
  WriteFile(tree() / "owned", "", 0600);
  ASSERT_EQ(chown((tree() / "owned").c_str(), 3000000000, 100000), 0);
  EXPECT_EQ(Output("echo x >>/owned; stat -c '%u %g' / /owned", {"-u", "3000000000"}),
            "0 0\n3000000000 100000\n");
}

TEST_F(Contents, WritesLastForOneSandbox) {
  EXPECT_EQ(Output("rm /etc/group; echo x >/new; chown 7:8 /new; stat -c '%u %g %a' /new"),
            "7 8 644\n");
  EXPECT_EQ(Output("test -e /etc/group; test ! -e /new; echo clean"), "clean\n");
}

TEST_F(Contents, NeedsNothingButTheProgram) {
  std::filesystem::rename(tree() / "bin/busybox", tree() / "busybox");
  for (const char* directory : {"bin", "etc", "tmp"}) RemoveTree(tree() / directory);
  EXPECT_EQ(node_.MustRun({"dsec", "run", Image(), "--", "/busybox", "ls", "/", "/etc"}),
            "/:\nbusybox\ndev\netc\nproc\nsys\n\n/etc:\nhostname\nhosts\nresolv.conf\n");
}

TEST_F(Contents, LinksInTheImageNeverReachTheHost) {
  const Path outside = node_.scratch() / "outside";
  MakeDirectories(outside, 0777);
  WriteFile(outside / "file", "untouched");
  // Open to all, so that only the way in which we mount protects them.
  for (const Path& path :
       {outside / "file", outside, node_.scratch(), node_.root().parent_path()}) {
    chmod(path.c_str(), 0777);
  }
  create_symlink(outside / "file", tree() / "etc/hosts");
  create_symlink("../../../../../../.." / (outside / "new").relative_path(),
                 tree() / "etc/resolv.conf");
  create_symlink("/proc/self/fd/1", tree() / "etc/hostname");
  create_symlink(outside, tree() / "dev");
  create_symlink("/tmp", tree() / "proc");
  WriteFile(tree() / "sys", "");

  EXPECT_EQ(
      Output("for f in hosts resolv.conf hostname; do echo x >>/etc/$f; done; "
             "grep -c 127.0.0.1 /etc/hosts; test -c /dev/null -a -d /proc/1 -a -d /sys/kernel",
             {"-w", outside / "made"}),
      "1\n");
  EXPECT_THAT(ListDirectory(outside), ElementsAre("file"));
  EXPECT_EQ(ReadFile(outside / "file"), "untouched");
}

TEST_F(Contents, EtcMayLeadNowhere) {
  RemoveTree(tree() / "etc");
  create_symlink(node_.scratch(), tree() / "etc");
  EXPECT_EQ(Output("echo $HOME"), "/\n");
  EXPECT_THAT(ListDirectory(node_.scratch()), ElementsAre("tree"));
}

TEST_F(Contents, AccountFilesThatNeverEndAreIgnored) {
  RemoveTree(tree() / "etc");
  MakeDirectories(tree() / "etc/hosts");
  ASSERT_EQ(mkfifo((tree() / "etc/passwd").c_str(), 0644), 0);
  create_symlink("/dev/zero", tree() / "etc/group");
  EXPECT_EQ(Output("echo $HOME"), "/\n");
}

}  // namespace
}  // namespace dsec
