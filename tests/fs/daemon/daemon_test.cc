// The daemon's life: starting, stopping, being replaced and being killed.
#include <sys/resource.h>

#include <csignal>

#include "base/error.h"
#include "base/thread_pool.h"
#include "tests/fs/mount_fixture.h"

namespace dsec {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

using DaemonTest = MountTest;

TEST_F(DaemonTest, ManyFirstCommandsShareOneDaemonAndOneFetch) {
  const Files files = RandomFiles(1, 4, kMiB);
  Build("base/b:1", files);
  std::vector<Mount> mounts;
  mounts.reserve(12);
  while (mounts.size() < 12) mounts.emplace_back(MakeTree());
  ParallelFor(mounts.size(), mounts.size(), [&](size_t i) {
    node_.MustRun({"mount.dsec", "base/b:1", mounts[i].target()});
    EXPECT_TRUE(Holds(mounts[i].target(), files));
  });
  EXPECT_THAT(OfEachLayer("users"), ElementsAre("12"));
  EXPECT_LT(Status("fetched_bytes"), 4 * kMiB + 64 * kKiB);
}

TEST_F(DaemonTest, RestartKeepsMountsAndTakesNewSettings) {
  Build("base/b:1", {{"file", "bytes"}});
  const Path mounted = MountNew("base/b:1");
  WriteFile(mounted / "written", "mine");
  const uint64_t before = Status("pid");
  node_.MustRun({"dsecfsd", "restart", "--cache-size", "32M"});
  EXPECT_NE(Status("pid"), before);
  EXPECT_EQ(Status("cache_capacity"), 32 * kMiB);
  EXPECT_TRUE(Holds(mounted, {{"file", "bytes"}, {"written", "mine"}}));
  Unmount(mounted);
  EXPECT_THAT(OfEachLayer("name"), IsEmpty());
  EXPECT_THAT(ListDirectory(node_.root() / "scratch"), IsEmpty());
}

TEST_F(DaemonTest, RestartSwapsInAnotherProgram) {
  Build("base/b:1", {{"file", "bytes"}});
  const Path mounted = MountNew("base/b:1");
  const Path upgraded = node_.scratch() / "dsecfsd";
  copy_file(ProgramPath("dsecfsd"), upgraded);
  node_.MustRun({upgraded, "restart"});
  EXPECT_EQ(read_symlink(Path(fmt::format("/proc/{}/exe", Status("pid")))), upgraded);
  // After an upgrade to a broken program, the last working program keeps serving.
  ReplaceFile(upgraded, "broken");
  KillAndAwait(Status("pid"));
  EXPECT_TRUE(Holds(mounted, {{"file", "bytes"}}));
  EXPECT_THAT(node_.MustRun({"dsecfsd", "status"}), testing::HasSubstr("an earlier one"));
  node_.MustRun({"dsecfsd", "restart"});
}

TEST_F(DaemonTest, AWorkerCanBeKilledWhileAnUnmountWaitsForReads) {
  Build("base/b:1", RandomFiles(1, 1, kMiB));
  Serve();
  const Path mounted = MountNew("base/b:1");
  const uint64_t worker = Status("pid");
  StopServing();
  posix_fadvise(Open(mounted / FileName(0), O_RDONLY).get(), 0, 0, POSIX_FADV_WILLNEED);
  // The worker must be the last to let go of the layer, and so the one that waits.
  kill(static_cast<pid_t>(worker), SIGSTOP);
  Unmount(mounted);
  kill(static_cast<pid_t>(worker), SIGCONT);
  ASSERT_TRUE(Eventually([this] {
    return ReadFile("/proc/self/mounts").find(node_.root() / "run/mounts") == std::string::npos;
  }));
  KillAndAwait(worker);
  EXPECT_THAT(OfEachLayer("name"), IsEmpty());
}

TEST_F(DaemonTest, ASecondCrashInARowEmptiesTheCacheAndAKillDoesNot) {
  const Files files = RandomFiles(1, 2, kMiB);
  Build("base/b:1", files);
  ExpectToRead("base/b:1", files);
  node_.MustRun({"dsecfsd", "restart"});
  const Path mounted = MountNew("base/b:1");
  for (const int signal : {SIGKILL, SIGKILL, SIGABRT, SIGABRT}) {
    EXPECT_GT(Status("cache_bytes"), kMiB);
    const uint64_t worker = Status("pid");
    const rlimit no_core{};
    prlimit(static_cast<pid_t>(worker), RLIMIT_CORE, &no_core, nullptr);
    kill(static_cast<pid_t>(worker), signal);
    ASSERT_TRUE(Eventually([&] { return !exists(Path(fmt::format("/proc/{}", worker))); }));
  }
  EXPECT_LT(Status("cache_bytes"), kMiB);
  EXPECT_TRUE(Holds(mounted, files));
}

TEST_F(DaemonTest, ANewWorkerKnowsEveryUsersStore) {
  const std::string digest = Build("base/b:1", {{"file", "bytes"}});
  const Path mounted = MountNew("base/b:1");
  MountNew("base/b@" + digest, "store=" + MakeTree().native());
  node_.MustRun({"dsecfsd", "restart"});
  EXPECT_TRUE(Holds(mounted, {{"file", "bytes"}}));
}

TEST_F(DaemonTest, AWorkerServesOnWithoutItsHolder) {
  Build("base/b:1", {{"file", "bytes"}});
  const Path mounted = MountNew("base/b:1");
  KillAndAwait(Status("holder_pid"));
  EXPECT_TRUE(Holds(mounted, {{"file", "bytes"}}));
  EXPECT_TRUE(Refuses(node_.Run({"dsecfsd", "restart"}), 1, {"holder", "dsecfsd stop"}));
  Unmount(mounted);
  node_.MustRun({"dsecfsd", "stop"});
  EXPECT_THAT(ListDirectory(node_.root() / "run"), IsEmpty());
}

TEST_F(DaemonTest, TheNextCommandClearsAKilledDaemonButKeepsWrites) {
  Build("base/b:1", {{"file", "bytes"}});
  const Path orphan = MountNew("base/b:1");
  const Path beside = MakeTree();
  const Path with_upper = MountNew("base/b:1", "upper=" + (beside / "kept").native());
  for (const Path& mounted : {orphan, with_upper}) WriteFile(mounted / "written", "mine");
  const uint64_t worker = Status("pid");
  KillAndAwait(Status("holder_pid"));
  KillAndAwait(worker);
  EXPECT_NE(ErrorOfReading(orphan / "file"), 0);

  ExpectToRead("base/b:1", {{"file", "bytes"}});
  EXPECT_TRUE(Eventually([this] {
    return ReadFile(node_.root() / "daemon/log").find("is kept") != std::string::npos;
  }));
  EXPECT_TRUE(Holds(orphan, {{"written", "mine"}}));
  Unmount(orphan);
  Unmount(with_upper);
  node_.MustRun({"dsecfsd", "restart"});
  EXPECT_TRUE(Eventually([this] { return ListDirectory(node_.root() / "scratch").empty(); }));
  EXPECT_THAT(ListDirectory(beside), ElementsAre("kept"));
  EXPECT_TRUE(Holds(beside / "kept", {{"written", "mine"}}));
}

}  // namespace
}  // namespace dsec
