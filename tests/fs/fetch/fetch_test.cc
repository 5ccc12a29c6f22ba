// What a node asks of its store, and what it keeps.
#include "base/cleanup.h"
#include "tests/fs/mount_fixture.h"
#include "tests/fs/stored_files.h"

namespace dsec {
namespace {

using FetchTest = MountTest;

TEST_F(FetchTest, OnlyWhatIsReadIsFetched) {
  const Files files = RandomFiles(1, 200, 100 * kKiB);
  Build("base/b:1", files);
  Serve();
  const Path mounted = MountNew("base/b:1");
  node_.MustRun({"ls", "-lR", mounted});
  EXPECT_LT(Status("fetched_bytes"), 64 * kKiB);
  EXPECT_TRUE(Holds(mounted, {*files.find(FileName(100))}));
  // The amount of read-ahead depends on the measured link, and so varies.
  EXPECT_LT(Status("fetched_bytes"), 10 * kMiB);
  EXPECT_TRUE(Holds(mounted, files));
  EXPECT_LT(Status("fetched_bytes"), 201 * 100 * kKiB);
}

TEST_F(FetchTest, TheCacheIsSharedByLayersAndSurvivesStop) {
  const std::string library = RandomBytes(1, 2 * kMiB);
  Build("base/one:1", {{"library", library}});
  Build("toolkit/other:1", {{"opt/copy", library}});
  ExpectToRead("base/one:1", {{"library", library}});
  ASSERT_TRUE(Eventually([this] { return Status("cache_bytes") > 2 * kMiB; }));
  node_.MustRun({"dsecfsd", "stop"});
  RemoveTree(node_.store() / "packs");
  ExpectToRead("toolkit/other:1", {{"opt/copy", library}});
}

TEST_F(FetchTest, ALayerMayBeLargerThanTheCache) {
  const Files files = RandomFiles(1, 16, kMiB);
  Build("base/b:1", files);
  node_.SetVariable("DSEC_CACHE_SIZE", "1M");
  for (int pass = 0; pass < 2; ++pass) ExpectToRead("base/b:1", files);
  EXPECT_LE(Status("cache_bytes"), kMiB);
}

TEST_F(FetchTest, ADamagedChunkReadsAsEioAndHarmsNoOtherFile) {
  Files files = RandomFiles(1, 5, 20 * kKiB);
  Build("base/b:1", files);
  DamageCopyOf(files.extract(FileName(2)).mapped(), node_.store() / "packs");
  for (const char* driver : {"driver=auto", "driver=loop"}) {
    const Path mounted = MountNew("base/b:1", driver);
    EXPECT_EQ(ErrorOfReading(mounted / FileName(2)), EIO) << driver;
    EXPECT_TRUE(Holds(mounted, files)) << driver;
  }
  EXPECT_THAT(ReadFile(node_.root() / "daemon/log"), testing::HasSubstr("base/b:1 in store"));
}

TEST_F(FetchTest, AnOutageGivesEioAtTheDeadlineAndDoesNotStick) {
  Build("base/b:1", {{"file", "bytes"}});
  Build("base/other:1", {});
  Serve();
  node_.SetVariable("DSEC_READ_DEADLINE", "2s");
  const Path mounted = MountNew("base/b:1");
  StopServing();
  EXPECT_TRUE(Refuses(TryMount("base/other:1"), 32, {"base/other:1 in store http://"}));
  EXPECT_EQ(ErrorOfReading(mounted / "file"), EIO);
  Serve();
  EXPECT_TRUE(Holds(mounted, {{"file", "bytes"}}));
}

TEST_F(FetchTest, AFullDiskStopsTheCacheButNotTheReads) {
  const Files files = RandomFiles(1, 8, kMiB);
  Build("base/b:1", files);
  Build("base/other:1", {{"file", "bytes"}});
  MakeDirectories(node_.root());
  const Mount disk("test", node_.root(), "tmpfs", 0, "size=32M");
  const Cleanup stop([this] { node_.Run({"dsecfsd", "stop"}); });
  node_.SetVariable("DSEC_CACHE_SIZE", "16M");
  const Mount mounted(MountNew("base/b:1"));
  ASSERT_FALSE(
      BestEffort([&] { WriteFile(node_.root() / "filler", std::string(32 * kMiB, 'x')); }));

  EXPECT_TRUE(Holds(mounted.target(), files));
  const auto complains = [this] {
    return node_.MustRun({"dsecfsd", "status"}).find("No space") != std::string::npos;
  };
  EXPECT_TRUE(Eventually(complains));
  EXPECT_TRUE(Refuses(TryMount("base/other:1"), 32, {node_.root(), "free some space"}));

  std::filesystem::remove(node_.root() / "filler");
  EXPECT_TRUE(Eventually([&] { return !complains(); }));
  const uint64_t before = Status("cache_bytes");
  ExpectToRead("base/other:1", {{"file", "bytes"}});
  EXPECT_TRUE(Eventually([&] { return Status("cache_bytes") != before; }));
}

TEST_F(FetchTest, AWarmStartByDigestOrFixedVersionAsksNothing) {
  const Files files = {{"file", "bytes"}};
  const std::string digest = Build("base/b:1", files);
  node_.MustRun({"mkdsec-layer", "compose", "env/e:1", "base/b:1"});
  Serve();
  const Words names = {"base/b:1", "env/e:1", "base/b@" + digest, digest};
  for (const std::string& name : names) ExpectToRead(name, files);
  node_.MustRun({"dsecfsd", "stop"});
  for (const std::string& name : names) ExpectToRead(name, files);
  EXPECT_EQ(Status("requests"), 0U);
}

TEST_F(FetchTest, LatestIsAskedEachTimeAndAVersionAfterItsTime) {
  Serve();
  for (const std::string content : {"old", "new"}) {
    Build("base/b", {{"file", content}});
    Build("base/b:1", {{"file", content}}, {"--force"});
    ExpectToRead("base/b", {{"file", content}});
    ExpectToRead("base/b:1", {{"file", "old"}});
  }
  node_.MustRun({"dsecfsd", "restart", "--name-ttl", "0s"});
  ExpectToRead("base/b:1", {{"file", "new"}});
  StopServing();
  ExpectToRead("base/b:1", {{"file", "new"}});
  EXPECT_TRUE(Refuses(TryMount("base/b"), 32, {"base/b:latest"}));
}

TEST_F(FetchTest, FileDataFlowsAfterThreeRoundTrips) {
  Build("base/b:1", RandomFiles(1, 3000, 10));
  Build("workspace/w:1", {{"w", "w"}});
  Build("toolkit/t:1", {{"t", "t"}});
  node_.MustRun({"mkdsec-layer", "compose", "env/e:1", "base/b:1", "workspace/w:1"});
  // Long enough that requests which are sent together overlap, on however busy a machine.
  Serve(std::chrono::seconds(1));
  ReadFile(MountNew("env/e:1,toolkit/t:1") / FileName(2500));
  StopServing();

  std::vector<ServedRequest> requests = Requests();
  std::ranges::sort(requests, {}, &ServedRequest::arrived);
  const auto data = std::ranges::find_if(
      requests, [](const ServedRequest& request) { return request.path.starts_with("/packs/"); });
  ASSERT_NE(data, requests.end());
  int in_sequence = 0;
  double free_at = 0;
  std::string log;
  for (const ServedRequest& request : std::span(requests.begin(), data)) {
    log += request.ToString() + "\n";
    if (request.arrived < free_at || request.finished > data->arrived) continue;
    ++in_sequence;
    free_at = request.finished;
  }
  EXPECT_LE(in_sequence, 3) << log;
}

}  // namespace
}  // namespace dsec
