// What root in a sandbox does not get.
#include <fmt/core.h>
#include <linux/keyctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <sstream>
#include "base/text.h"
#include "tests/launcher/sandbox_fixture.h"

namespace dsec {
namespace {

using testing::HasSubstr;
using Isolation = SandboxTest;

TEST_F(Isolation, EveryNamespaceIsItsOwn) {
  for (const std::string kind : {"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"}) {
    const std::string path = "/proc/self/ns/" + kind;
    EXPECT_NE(Trim(Output("readlink " + path)), std::filesystem::read_symlink(path).native());
  }
  EXPECT_EQ(Output("echo $(cat /proc/self/gid_map)"), "0 1073741824 3221225471\n");
}

TEST_F(Isolation, HasTheSameRangeOfUsersFromARandomPlace) {
  const std::string map = Output("cat /proc/self/uid_map");
  uint64_t first[3] = {};
  uint64_t second[3] = {};
  std::istringstream(map) >> first[0] >> first[1] >> first[2] >> second[0] >> second[1] >>
      second[2];
  EXPECT_THAT(first, testing::ElementsAre(0, second[1] + second[2], 3221225471 - second[2]));
  EXPECT_THAT(second, testing::ElementsAre(first[2], 1073741824, testing::Gt(0)));
  EXPECT_NE(Output("cat /proc/self/uid_map"), map);
}

TEST_F(Isolation, HasDockersCapabilities) {
  const std::string sets = "echo $(grep -E 'Cap(Inh|Eff|Bnd)' /proc/self/status | cut -f 2)";
  EXPECT_EQ(Output(sets), "0000000000000000 00000000a80425fb 00000000a80425fb\n");
  EXPECT_EQ(Output(sets, {"-u", "ann"}), "0000000000000000 0000000000000000 00000000a80425fb\n");
}

TEST_F(Isolation, KernelInterfacesAreMaskedOrReadOnly) {
  EXPECT_EQ(Output("stat -c %F /proc/interrupts /proc/timer_list | uniq; ls /sys/firmware"),
            "character special file\n");
  EXPECT_EQ(Output("awk '$2 == \"/proc/sys\" { print substr($4, 1, 2) }' /proc/mounts"), "ro\n");
  EXPECT_THAT(Shell("umount /proc/timer_list").err, HasSubstr("not permitted"));
}

TEST_F(Isolation, DevicesInTheImageAreDead) {
  ASSERT_EQ(mknod((tree() / "zero").c_str(), S_IFCHR | 0644, makedev(1, 5)), 0);
  EXPECT_THAT(Shell("head -c 1 /zero").err, HasSubstr("Permission denied"));
  EXPECT_THAT(Shell("mknod /dev/again c 1 5").err, HasSubstr("not permitted"));
  EXPECT_THAT(Shell("mount -o remount,bind,dev /").err, HasSubstr("ermission denied"));
  // A user namespace of its own would give root every capability.
  EXPECT_THAT(Shell("unshare -rm true").err, HasSubstr("No space left"));
}

TEST_F(Isolation, InitShowsNothingOfOurs) {
  EXPECT_EQ(Output("tr -d '\\0' </proc/1/cmdline"), "dsec-init");
  for (const char* look : {"ls /proc/1/fd", "cat /proc/1/environ", "cat /proc/1/exe"}) {
    EXPECT_THAT(Shell(look).err, HasSubstr("Permission denied")) << look;
  }
}

TEST_F(Isolation, InitIgnoresSignalsFromInside) {
  EXPECT_EQ(Shell("for s in TERM INT HUP STOP KILL; do kill -$s 1; done; sleep 0.1; exit 9").status,
            9);
}

TEST_F(Isolation, InheritsNoDescriptorOrSignalHandling) {
  const Fd directory = Open(node_.scratch(), O_RDONLY);
  Words line = {
      "env", "--ignore-signal=PIPE", "--block-signal=USR1", ProgramPath("dsec"), "run", Image(),
      "--"};
  Words listing = line;
  // Descriptor 3 is the directory that ls reads.
  listing.insert(listing.end(), {"ls", "/proc/self/fd"});
  Pipe output = MakePipe();
  node_.Spawn(listing, {.descriptors = {{1, output.write_end.get()}, {7, directory.get()}}}).Wait();
  output.write_end.Reset();
  EXPECT_EQ(ReadToEnd(output.read_end.get(), "ls"), "0\n1\n2\n3\n");

  line.insert(line.end(), {"grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"});
  EXPECT_EQ(node_.MustRun(line), "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
}

TEST_F(Isolation, DoesNotShareOurSessionKeyring) {
  // A keyring counts those who hold it, in the third column of /proc/keys.
  const long keyring = syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, nullptr);
  SKIP_UNLESS(keyring > 0, "needs the kernel's keyrings");
  const auto holders = [&] {
    const std::string line =
        RunCommand({"awk", fmt::format("/^{:08x}/ {{ print $3 }}", keyring), "/proc/keys"}).out;
    return std::stoi(line);
  };
  constexpr int kProcesses = 100;
  const Running running =
      Start(fmt::format("for i in $(seq {}); do sleep 600 & done; echo ready; wait", kProcesses));
  EXPECT_TRUE(Eventually([&] { return holders() < kProcesses; }));
}

}  // namespace
}  // namespace dsec
