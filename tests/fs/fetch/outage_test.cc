// Real mounts, on a mock web server that misbehaves.
#include <atomic>
#include <future>

#include "base/error.h"
#include "base/text.h"
#include "tests/fs/mount_fixture.h"
#include "tests/support/mock_server.h"

namespace dsec {
namespace {

bool Has(const std::string& text, const std::string& words) {
  return text.find(words) != std::string::npos;
}

class OutageTest : public MountTest {
 protected:
  void SetUp() override {
    SKIP_UNLESS_ROOT();
    node_.SetVariable("no_proxy", "*");
    Build("base/b:1", files_);
  }

  static std::string PathOf(const std::string& request) {
    return std::string(Split(Split(request, ' ')[1], '?')[0]);
  }

  // What a sound server would answer, with `missing` bytes left off the range.
  std::string Answer(const std::string& request, size_t missing = 0) const {
    const auto object = ReadFileIfExists(node_.store().native() + PathOf(request));
    if (!object) return Reply(404);
    const size_t range = request.find("bytes=");
    if (range == std::string::npos) return Reply(200, *object);
    const size_t first = std::stoul(request.substr(range + 6));
    const size_t last = std::stoul(request.substr(request.find('-', range) + 1)) - missing;
    return Reply(206, object->substr(first, last + 1 - first),
                 fmt::format("Content-Range: bytes {}-{}/{}\r\n", first, last, object->size()));
  }

  Path MountFrom(const MockServer& server) {
    return MountNew("base/b:1", "store=http://" + server.host());
  }

  const Files files_ = RandomFiles(1, 6, 300 * kKiB);
};

TEST_F(OutageTest, EveryKindOfPassingFailureIsRiddenOut) {
  std::atomic<size_t> count = 0;
  const MockServer server([&](const std::string& request) {
    if (!Has(request, "/packs/")) return Answer(request);
    const std::string whole = Answer(request);
    const std::string faults[] = {"",
                                  Reply(429, "", "Retry-After: 1\r\n"),
                                  Reply(500),
                                  Reply(503),
                                  whole.substr(0, 20),
                                  whole.substr(0, 300),
                                  Answer(request, 1),
                                  Answer(request, 1),
                                  Answer(request, 1)};
    return count < std::size(faults) ? faults[count++] : whole;
  });
  EXPECT_TRUE(Holds(MountFrom(server), files_));
  EXPECT_EQ(count, 9);
  EXPECT_GE(Status("failed_requests"), 9);
  EXPECT_EQ(Status("read_errors"), 0);
}

TEST_F(OutageTest, AStallEndsAtTheDeadlineWhileCachedDataAndOtherStoresFlow) {
  Build("base/other:1", {{"file", "bytes"}});
  node_.SetVariable("DSEC_READ_DEADLINE", "3s");
  std::atomic<bool> stalled = false;
  const MockServer server([&](const std::string& request) {
    stalled.wait(true);
    return Answer(request);
  });
  const Files last = RandomFiles(2, 1, kMiB);
  Build("base/cached:1", last);
  node_.MustRun({"dsecfsd", "prefetch", "base/cached:1", "--store", "http://" + server.host()});
  const Path cached = MountNew("base/cached:1", "store=http://" + server.host());
  const Path mounted = MountFrom(server);
  stalled = true;
  auto error = std::async(std::launch::async, ErrorOfReading, mounted / FileName(0));
  EXPECT_TRUE(Eventually([this] { return Status("waiting") > 0; }));
  EXPECT_TRUE(Holds(cached, last));
  ExpectToRead("base/other:1", {{"file", "bytes"}});
  EXPECT_EQ(error.get(), EIO);
  stalled = false;
  stalled.notify_all();
  EXPECT_TRUE(Holds(mounted, files_));
}

TEST_F(OutageTest, AServerThatIgnoresRangeGivesTheRightData) {
  const MockServer server(
      [&](const std::string& request) { return Answer(request.substr(0, request.find('\r'))); });
  const Path mounted = MountFrom(server);
  EXPECT_TRUE(Holds(mounted, {*files_.rbegin()}));
  EXPECT_TRUE(Holds(mounted, files_));
}

TEST_F(OutageTest, ARedirectIsFollowedAfreshAndGetsNoCredentials) {
  std::atomic<int> signature = 0;
  MockServer target([&](const std::string& request) {
    const bool valid =
        request.starts_with("GET") && Has(request, fmt::format("?signature={} ", signature.load()));
    return valid ? Answer(request) : Reply(403);
  });
  const MockServer front([&](const std::string& request) {
    if (!Has(request, "Authorization: Basic")) return Reply(401);
    return Reply(307, "",
                 fmt::format("Location: http://{}{}?signature={}\r\n", target.host(),
                             PathOf(request), signature.load()));
  });
  const Path mounted = MountNew("base/b:1", "store=http://user:secret@" + front.host());
  ++signature;
  EXPECT_TRUE(Holds(mounted, files_));
  EXPECT_EQ(target.Count("Authorization"), 0);
  EXPECT_FALSE(
      Has(ReadFile(node_.root() / "daemon/log") + node_.MustRun({"dsecfsd", "status", "--json"}),
          "secret"));
}

TEST_F(OutageTest, ReadsWaitForCredentialsThatAreBeingRotated) {
  const Path netrc = node_.scratch() / "netrc";
  WriteFile(netrc, "machine 127.0.0.1 login a password old\n");
  node_.SetVariable("NETRC", netrc);
  std::atomic<bool> rotated = false;
  const MockServer server([&](const std::string& request) {
    return Has(request, rotated ? "Basic YTpuZXc=" : "Basic YTpvbGQ=") ? Answer(request)
                                                                       : Reply(401);
  });
  const Path mounted = MountFrom(server);
  rotated = true;
  auto reading = std::async(std::launch::async, [&] { return Holds(mounted, files_); });
  EXPECT_TRUE(Eventually([this] { return Status("failed_requests") > 5; }));
  ReplaceFile(netrc, "machine 127.0.0.1 login a password new\n");
  EXPECT_TRUE(reading.get());
}

TEST_F(OutageTest, AStoreThatIsDownFromTheStartIsPassedOver) {
  Serve();
  const std::string down = node_.MustRun({"sh", "-c", "printf %s \"$DSEC_STORE\""});
  StopServing();
  EXPECT_TRUE(
      Holds(MountNew("base/b:1", fmt::format("store={},store={}", down, node_.store().native())),
            files_));
}

TEST_F(OutageTest, ALargePrefetchTakesBoundedMemory) {
  Build("base/large:1", RandomFiles(2, 600, kMiB));
  node_.MustRun({"dsecfsd", "prefetch", "base/large:1"});
  EXPECT_GT(Status("cache_bytes"), 600 * kMiB);
  const std::string status = ReadFile(fmt::format("/proc/{}/status", Status("pid")));
  EXPECT_LT(std::stoull(status.substr(status.find("VmHWM:") + 6)) * kKiB, 480 * kMiB);
}

}  // namespace
}  // namespace dsec
