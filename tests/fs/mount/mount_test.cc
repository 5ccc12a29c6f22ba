// What a mount shows, where its writes go, and what is released after it.
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include <future>

#include "base/cleanup.h"
#include "fs/client/environment_mount.h"
#include "layerstore/format/keys.h"
#include "tests/fs/mount_fixture.h"
#include "tests/support/errors.h"
#include "tests/support/tar_writer.h"
#include "tests/support/tree_snapshot.h"

namespace dsec {
namespace {

using std::filesystem::exists;
using testing::ElementsAre;
using testing::IsEmpty;

size_t LoopDevicesUnder(const Path& root) {
  return std::ranges::count_if(ListDirectory("/sys/block"), [&](const std::string& name) {
    std::string file;
    BestEffort([&] { file = ReadFile("/sys/block/" + name + "/loop/backing_file"); });
    return file.starts_with(root.native());
  });
}

class DriverTest : public MountTest, public testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    SKIP_UNLESS_ROOT();
    node_.SetVariable("DSEC_DRIVER", GetParam());
    // Layers are mounted straight from files only where there are no loop devices.
    if (std::string_view(GetParam()) == "file") {
      ASSERT_EQ(mount("/dev/null", "/dev/loop-control", nullptr, MS_BIND, nullptr), 0);
    }
    Build("base/one:1", {{"file", "bytes"}});
    const CommandResult probe = TryMount("base/one:1");
    SKIP_UNLESS(!Refuses(probe, 32, {"modprobe loop"}), "needs Linux 6.12 and TMPDIR on a disk");
    ASSERT_EQ(probe.status, 0) << probe.err;
    Unmount(last_mount());
  }

  // Nothing here asks the daemon, so it must have noticed by itself.
  void ExpectRelease() {
    EXPECT_TRUE(Eventually([this] { return ListDirectory(node_.root() / "scratch").empty(); }));
    EXPECT_TRUE(Eventually([this] { return ListDirectory(node_.root() / "run/mounts").empty(); }));
    EXPECT_TRUE(Eventually([this] { return LoopDevicesUnder(node_.root()) == 0; }));
  }
};

INSTANTIATE_TEST_SUITE_P(, DriverTest, testing::Values("file", "loop"),
                         [](const auto& driver) { return driver.param; });

// These tests also apply to driver=fuse.
class AnyDriverTest : public DriverTest {};

INSTANTIATE_TEST_SUITE_P(, AnyDriverTest, testing::Values("file", "loop", "fuse"),
                         [](const auto& driver) { return driver.param; });

TEST_P(AnyDriverTest, ShowsTheSourceTree) {
  for (const uint64_t seed : {7, 8}) {
    const Path source = node_.scratch() / fmt::format("source{}", seed);
    MakeRandomTree(source, seed);
    node_.MustRun({"mkdsec-layer", "build", "base/random", source});
    const TreeSnapshot expected = Without(SnapshotTree(source), "links");
    for (const char* options : {"rw", "ro"}) {
      const Path mounted = MountNew("base/random", options);
      EXPECT_EQ(Difference(expected, Without(SnapshotTree(mounted), "links")), "") << options;
    }
  }
  EXPECT_THAT(OfEachLayer("driver"), ElementsAre(GetParam(), GetParam()));
}

TEST_P(AnyDriverTest, ComposesLayersByTheSameRules) {
  const auto build = [&](const char* name, const std::vector<TarEntry>& entries) {
    node_.MustRun({"mkdsec-layer", "build", name, "-"}, Tar(entries));
  };
  build("base/hidden:1", {TarFile("hidden")});
  build("base/b:1",
        {TarFile(".wh..wh..opq"), TarDirectory("tmp", 01777), TarFile("tmp/kept", "low"),
         TarFile("gone"), TarFile("opaque/old"), TarFile("replaced/old"), TarFile("both", "low")});
  build("workspace/w:1", {TarFile("tmp/new"), TarFile(".wh.gone"), TarFile("opaque/.wh..wh..opq"),
                          TarFile("opaque/new"), TarSymlink("replaced", "both"),
                          TarFile("both", "high"), TarHardLink("link", "both")});
  const std::string environment = "base/hidden:1,base/b:1,workspace/w:1";
  const Path mounted = MountNew(environment, "ro");
  EXPECT_EQ(
      node_.MustRun({"sh", "-c",
                     R"(cd "$0" && find * -printf '%p %y%m\n' | LC_ALL=C sort && cat replaced)",
                     mounted}),
      "both f644\nlink f644\nopaque d755\nopaque/new f644\nreplaced l777\ntmp d1777\ntmp/kept "
      "f644\ntmp/new f644\nhigh");
  EXPECT_EQ(Difference(Without(SnapshotTree(MountNew(environment, "ro,driver=auto")), "links"),
                       Without(SnapshotTree(mounted), "links")),
            "");
  EXPECT_EQ(node_.Run({"touch", mounted / "new"}).status, 1);
}

TEST_P(AnyDriverTest, OtherUsersGetOnlyWhatModesAndAclsGiveThem) {
  SKIP_UNLESS_PROGRAM("setfacl");
  const Path source = MakeTree({{"open", "1"}, {"closed", "2"}, {"granted", "3"}});
  node_.MustRun({"chmod", "600", source / "closed", source / "granted"});
  node_.MustRun({"setfacl", "-m", "u:65534:r", source / "granted"});
  node_.MustRun({"mkdsec-layer", "build", "base/modes:1", source});
  EXPECT_EQ(RunCommand(AsNobody({"cat", "open", "closed", "granted"}),
                       {.directory = MountNew("base/modes:1")})
                .out,
            "13");
}

TEST_P(AnyDriverTest, OpenFilesAndDirectoriesOutliveAKilledWorker) {
  const Files files = {
      {"a/b/first", "1"}, {"a/b/second", RandomBytes(1, kMiB)}, {"a/other/third", "3"}};
  Build("base/b:1", files);
  const Path mounted = MountNew("base/b:1");
  const Fd directory = Open(mounted / "a/b", O_RDONLY | O_DIRECTORY);
  const Fd file = Open(mounted / "a/b/second", O_RDONLY);
  KillAndAwait(Status("pid"));
  EXPECT_THAT(ListDirectory(directory.get(), "b"), ElementsAre("first", "second"));
  EXPECT_TRUE(ReadToEnd(file.get(), "second") == files.at("a/b/second"));
  EXPECT_TRUE(Holds(mounted, files));

  // A clean restart keeps the cache too.
  node_.MustRun({"dsecfsd", "restart"});
  posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
  EXPECT_TRUE(Holds(mounted, files));
  EXPECT_GT(Status("reads"), 0);
  EXPECT_EQ(Status("waits"), 0);
}

TEST_P(AnyDriverTest, AReadInHandIsAnsweredByTheNextWorker) {
  const Files files = RandomFiles(1, 2, kMiB);
  Build("base/b:1", files);
  Serve();
  const Path mounted = MountNew("base/b:1");
  StopServing();
  auto reading = std::async(std::launch::async, [&] { return Holds(mounted, files); });
  for (const bool kill : {true, true, false}) {
    EXPECT_TRUE(Eventually([this] { return Status("waiting") > 0; }));
    kill ? KillAndAwait(Status("pid")) : void(node_.MustRun({"dsecfsd", "restart"}));
  }
  Serve();
  EXPECT_TRUE(reading.get());
}

TEST_P(AnyDriverTest, StopSaysWhoUsesItAndWorksOnceTheyAreGone) {
  const Path mounted = MountNew("base/one:1");
  EXPECT_TRUE(Refuses(node_.Run({"dsecfsd", "stop"}), 1,
                      {"the mount at " + mounted.native() + " (base/one:1)", "unmount"}));
  EXPECT_TRUE(Holds(mounted, {{"file", "bytes"}}));
  Unmount(mounted);
  node_.MustRun({"dsecfsd", "stop"});
  EXPECT_EQ(ReadFile("/proc/self/mounts").find(node_.root()), std::string::npos);
  EXPECT_TRUE(Refuses(node_.Run({"dsecfsd", "status"}), 1, {"dsecfsd start"}));
  node_.MustRun({"dsecfsd", "stop"});
}

TEST_P(AnyDriverTest, AMountPointWorksAgainAfterTheWholeDaemonIsKilled) {
  const Path mounted = MountNew("base/one:1");
  const uint64_t worker = Status("pid");
  KillAndAwait(Status("holder_pid"));
  KillAndAwait(worker);
  EXPECT_NE(ErrorOfReading(mounted / "file"), 0);
  node_.MustRun({"mount.dsec", "base/one:1", mounted});
  EXPECT_TRUE(Holds(mounted, {{"file", "bytes"}}));
  Unmount(mounted);
}

TEST_P(DriverTest, UmountReleasesEverything) {
  const Path mounted = MountNew("base/one:1");
  WriteFile(mounted / "written", "x");
  EXPECT_EQ(LoopDevicesUnder(node_.root()) > 0, std::string(GetParam()) == "loop");
  Unmount(mounted);
  ExpectRelease();
}

TEST_P(DriverTest, ALazyUnmountKeepsOpenFilesReadable) {
  const Path mounted = MountNew("base/one:1");
  Fd file = Open(mounted / "file", O_RDONLY);
  node_.MustRun({"umount", "--lazy", mounted});
  EXPECT_THAT(OfEachLayer("users"), ElementsAre("1"));
  EXPECT_EQ(ReadToEnd(file.get(), "file"), "bytes");
  file.Reset();
  ExpectRelease();
}

TEST_P(DriverTest, AMountEndsWithItsNamespace) {
  const Path mounted = MakeTree();
  EXPECT_EQ(
      node_.MustRun({"unshare", "--mount", "sh", "-c", R"("$0" base/one:1 "$1" && cat "$1"/*)",
                     ProgramPath("mount.dsec"), mounted}),
      "bytes");
  ExpectRelease();
}

TEST_F(MountTest, TheKernelNeverSeesMetadataThatFailedItsCheck) {
  const Files files = {{"file", "bytes"}};
  const Digest right = Digest::Parse(Build("base/one:1", files));
  const Digest wrong = Digest::Parse(Build("base/other:1", RandomFiles(1, 200, 10)));
  const Path second = node_.scratch() / "second";
  std::filesystem::copy(node_.store(), second, std::filesystem::copy_options::recursive);
  ReplaceFile(node_.store() / keys::Metadata(right),
              ReadFile(node_.store() / keys::Metadata(wrong)));
  const Path mounted = MountNew(
      "base/one:1", fmt::format("store={},store={}", node_.store().native(), second.native()));
  EXPECT_THAT(ListDirectory(mounted), ElementsAre("file"));
  EXPECT_TRUE(Holds(mounted, files));
}

TEST_F(MountTest, ALayerThatIsLoadedAndNeverMountedKeepsNoLoopDevice) {
  Build("base/one:1", {{"file", "bytes"}});
  node_.MustRun({"dsecfsd", "prefetch", "base/one:1"});
  EXPECT_TRUE(Eventually([this] { return LoopDevicesUnder(node_.root()) == 0; }));
}

TEST_F(MountTest, TheRootMayBeOnTmpfs) {
  Build("base/one:1", {{"file", "bytes"}});
  MakeDirectories(node_.root());
  const Mount memory("test", node_.root(), "tmpfs");
  const Cleanup stop([this] { node_.Run({"dsecfsd", "stop"}); });
  const Mount mounted(MountNew("base/one:1"));
  EXPECT_TRUE(Holds(mounted.target(), {{"file", "bytes"}}));
  EXPECT_THAT(OfEachLayer("driver"), ElementsAre("loop"));
}

TEST_F(MountTest, ComposesLayersAndMountsEachOnce) {
  Build("base/b:1", {{"etc/kept", "base"}, {"etc/replaced", "base"}});
  Build("workspace/w:1", {{"etc/replaced", "one"}, {"app/main", "one"}});
  Build("workspace/w:2", {{"etc/replaced", "two"}});
  const Path one = MountNew("base/b:1,workspace/w:1");
  const Path two = MountNew("base/b:1,workspace/w:2");
  EXPECT_TRUE(Holds(one, {{"etc/kept", "base"}, {"etc/replaced", "one"}, {"app/main", "one"}}));
  EXPECT_THAT(ListDirectory(two), ElementsAre("etc"));
  EXPECT_THAT(OfEachLayer("name"), ElementsAre("base/b:1", "workspace/w:1", "workspace/w:2"));
  EXPECT_THAT(OfEachLayer("users"), ElementsAre("2", "1", "1"));
  Unmount(one);
  EXPECT_THAT(OfEachLayer("name"), ElementsAre("base/b:1", "workspace/w:2"));
  EXPECT_TRUE(Holds(two, {{"etc/kept", "base"}, {"etc/replaced", "two"}}));
}

TEST_F(MountTest, WritesStayInTheirOwnMount) {
  const Files files = {{"changed", "old"}, {"removed", "old"}};
  Build("base/b:1", files);
  const Path mounted = MountNew("base/b:1");
  WriteAll(Open(mounted / "changed", O_WRONLY | O_APPEND).get(), " and new", "changed");
  std::filesystem::remove(mounted / "removed");
  EXPECT_TRUE(Holds(mounted, {{"changed", "old and new"}}));
  ExpectToRead("base/b:1", files);
  Unmount(mounted);
  ExpectToRead("base/b:1", files);
}

TEST_F(MountTest, UpperKeepsWritesAndHasOneUser) {
  Build("base/b:1", {{"moved/file", "old"}, {"removed", "old"}});
  const Path parent = MakeTree();
  const std::string option = fmt::format("upper={}/upper", parent.native());
  const Path first = MountNew("base/b:1", option);
  WriteFile(first / "added", "new");
  std::filesystem::remove(first / "removed");
  std::filesystem::rename(first / "moved", first / "here");

  const TestNode other_node;
  for (const Path& root : {node_.root(), other_node.root()}) {
    for (const char* inside : {"", "/inside"}) {
      EXPECT_TRUE(Refuses(TryMount("base/b:1", option + inside + ",root=" + root.native()), 32,
                          {"writable layer", "unmount that"}));
    }
  }
  Unmount(first);
  const Path second = MountNew("base/b:1", option);
  EXPECT_THAT(ListDirectory(second), ElementsAre("added", "here"));
  EXPECT_TRUE(Holds(second, {{"added", "new"}, {"here/file", "old"}}));
  Unmount(second);
  node_.MustRun({"dsecfsd", "stop"});
  EXPECT_THAT(ListDirectory(parent), ElementsAre("upper"));
}

TEST_F(MountTest, OptionsReachTheKernel) {
  Build("base/b:1", {{"file", "bytes"}});
  constexpr unsigned long kAll = ST_RDONLY | ST_NODEV | ST_NOSUID | ST_NOEXEC;
  const auto flags_of = [&](const std::string& options) {
    struct statvfs status{};
    Check(statvfs(MountNew("base/b:1", options).c_str(), &status), "cannot examine the mount");
    return status.f_flag & kAll;
  };
  EXPECT_EQ(flags_of("ro,nodev,nosuid,noexec"), kAll);
  EXPECT_EQ(flags_of("ro,noexec,rw,exec,dev,suid,nofail,_netdev"), 0U);
  EXPECT_EQ(flags_of("defaults"), ST_NODEV | ST_NOSUID);
  EXPECT_EQ(flags_of("driver=fuse"), ST_RDONLY | ST_NODEV | ST_NOSUID);
  EXPECT_EQ(flags_of("driver=fuse,suid"), ST_RDONLY | ST_NODEV);
}

TEST_F(MountTest, LayersLingerForTheIdleTimeout) {
  Build("base/brief:1", {{"a", "a"}});
  Build("base/long:1", {{"b", "b"}});
  node_.MustRun({"dsecfsd", "start"});
  for (const auto& [name, linger] : {std::pair("base/brief:1", 100), {"base/long:1", 3'600'000}}) {
    const EnvironmentMount used({.root = node_.root(),
                                 .stores = {node_.store()},
                                 .environment = name,
                                 .linger = Duration(linger)});
  }
  EXPECT_TRUE(Eventually([this] { return OfEachLayer("name") == Words{"base/long:1"}; }));
  node_.MustRun({"dsecfsd", "stop"});
  EXPECT_THAT(ListDirectory(node_.root() / "run"), IsEmpty());
}

TEST_F(MountTest, PathsMayHoldPunctuation) {
  const Path odd = node_.scratch() / "a, b:c\\d=e";
  Build("base/b:1", {{"file", "bytes"}});
  MakeDirectories(odd / "mount");
  std::filesystem::rename(node_.store(), odd / "store");
  const Cleanup stop([&] { node_.Run({"dsecfsd", "stop", "--root", odd / "root"}); });
  for (const char* driver : {"auto", "loop"}) {
    node_.MustRun({"mount.dsec", "base/b:1", odd / "mount", "-o",
                   fmt::format(R"(root="{0}/root",store="{0}/store",upper="{0}/u,p:",driver={1})",
                               odd.native(), driver)});
    const Mount mounted(odd / "mount");
    WriteFile(odd / "mount" / driver, ReadFile(odd / "mount/file"));
  }
  EXPECT_TRUE(Holds(odd / "u,p:", {{"auto", "bytes"}, {"loop", "bytes"}}));
}

TEST_F(MountTest, BadInputGetsOneLine) {
  Build("base/b:1", {{"file", "bytes"}});
  EXPECT_TRUE(Refuses(TryMount("base/b:1", "fast"), 1, {"'fast'", "the options are"}));
  EXPECT_TRUE(Refuses(TryMount("base/b:1", "upper"), 1, {"needs a value"}));
  EXPECT_TRUE(Refuses(TryMount("base/b:1", "root=\"a"), 1, {"quote"}));
  EXPECT_TRUE(Refuses(TryMount("base/b:1", "driver=nbd"), 1, {"'nbd'", "choose"}));
  EXPECT_TRUE(Refuses(TryMount("base/b:1", "ro,upper=u"), 1, {"leave out"}));
  EXPECT_TRUE(Refuses(TryMount("base/b:1", "driver=fuse,upper=u"), 1, {"read-only"}));
  EXPECT_TRUE(Refuses(TryMount("debian"), 1, {"debian"}));
  EXPECT_TRUE(Refuses(node_.Run({"mount.dsec", "base/b:1", node_.scratch() / "absent"}), 32,
                      {"absent", "make it"}));
  EXPECT_FALSE(exists(node_.root() / "daemon")) << "none of these should start a daemon";

  EXPECT_TRUE(Refuses(TryMount("base/b:1,toolkit/absent:1"), 32,
                      {"toolkit/absent:1", node_.store(), "mkdsec-layer list"}));
  EXPECT_TRUE(Refuses(TryMount("base/b@sha256:" + std::string(64, '0')), 32, {"is not in store"}));
  const Path file = MakeTree({{"file", "kept"}}) / "file";
  EXPECT_TRUE(Refuses(TryMount("base/b:1", "upper=" + file.native()), 32, {file, "directory"}));
  const Mount disk("test", MakeTree(), "tmpfs");
  EXPECT_TRUE(Refuses(TryMount("base/b:1", "upper=" + disk.target().native()), 32, {"inside it"}));
  const Path overlay = MountNew("base/b:1");
  EXPECT_TRUE(Refuses(TryMount("base/b:1", "upper=" + (overlay / "u").native()), 32, {"ext4"}));
  Unmount(overlay);
  EXPECT_TRUE(Eventually([this] { return OfEachLayer("name").empty(); }));
}

TEST_F(MountTest, AFailedMountHasLetGoOfItsDiskWhenItReturns) {
  Build("base/b:1", {{"file", "bytes"}});
  // Overlayfs refuses it late, when the work directory is made.
  const Path disk = MountNew("base/b:1");
  for (int attempt = 0; attempt < 20; ++attempt) {
    EXPECT_FAILS(kFailed, "ext4",
                 EnvironmentMount({.root = node_.root(),
                                   .stores = {node_.store()},
                                   .environment = "base/b:1",
                                   .upper = disk / "u"}));
    ASSERT_THAT(ListDirectory(disk), testing::UnorderedElementsAre("file", "u"));
  }
}

TEST_F(MountTest, MissingFuseGetsOneLine) {
  Build("base/b:1", {{"file", "bytes"}});
  const Mount devices("test", "/dev", "tmpfs");  // In this process's own namespace.
  Check(mknod("/dev/null", S_IFCHR | 0666, makedev(1, 3)), "cannot make /dev/null");
  EXPECT_TRUE(Refuses(TryMount("base/b:1"), 32, {"/dev/fuse", "modprobe fuse"}));
  EXPECT_THAT(ListDirectory(node_.root() / "run"), IsEmpty());
}

}  // namespace
}  // namespace dsec
