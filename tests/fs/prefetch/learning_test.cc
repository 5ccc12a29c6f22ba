// Profiles that make themselves, and starts that have none, judged by what reaches the store.

#include <fcntl.h>
#include <thread>
#include "base/thread_pool.h"
#include "fs/client/environment_mount.h"
#include "layerstore/format/keys.h"
#include "layerstore/read/profile_store.h"
#include "layerstore/read/stored_layer.h"
#include "layerstore/read/trace_mapping.h"
#include "tests/fs/mount_fixture.h"
#include "tests/fs/stored_files.h"

namespace dsec {
namespace {

constexpr size_t kModuleCount = 600;
constexpr size_t kModuleBytes = 24 * kKiB;

class LearningTest : public MountTest {
 protected:
  void SetUp() override {
    SKIP_UNLESS_ROOT();
    // Each has an ending of its own, so that nothing but a profile can predict it.
    for (size_t i = 0; i < kModuleCount; ++i) image_[NameOf(i)] = RandomBytes(i, kModuleBytes);
    image_["program"] = RandomBytes(kModuleCount, 1100 * kKiB);
    digest_ = Digest::Parse(Build("base/b:1", image_));
  }

  static std::string NameOf(size_t module) { return fmt::format("m.{:04}", module); }

  // Every twentieth module, which is too far apart to look like a stream.
  Files Modules(size_t first) const {
    Files files;
    for (size_t i = first; i < kModuleCount; i += 20) files.insert(*image_.find(NameOf(i)));
    return files;
  }

  // Mounts as `dsec run` does for `command`.
  void WithJob(const std::string& environment, const std::string& command,
               const std::function<void(const Path&)>& job) {
    node_.MustRun({"dsecfsd", "start"});
    EnvironmentMount mount({.root = node_.root(),
                            .stores = {store_},
                            .environment = environment,
                            .command = {command}});
    const Mount place(MakeTree());
    mount.AttachAt(place.target());
    job(place.target());
  }

  // Leaves the node cold.
  void RunJob(const std::string& environment, const std::string& command, const Files& files,
              bool with_program = false) {
    WithJob(environment, command, [&](const Path& tree) {
      if (with_program) {
        EXPECT_TRUE(Holds(tree, {*image_.find("program")}));
      }
      EXPECT_TRUE(Holds(tree, files));
    });
    MakeCold();
  }

  void ServeReadOnly() {
    Serve();
    store_ = StoreUrl();
  }

  // The node must fetch `bytes` of packs with no read to tell it to.
  void ExpectFetchedUnasked(uint64_t bytes) {
    EXPECT_TRUE(Eventually([&] { return BytesServed("/packs/") >= bytes; }))
        << BytesServed("/packs/");
  }

  Profile Stored() {
    return ReadProfileAt(*OpenStore(node_.store()), keys::ProfileOfLayer(digest_));
  }

  Files image_;
  Digest digest_;
  std::string store_ = node_.store();
};

TEST_F(LearningTest, TheSecondStartAnywhereIsProfiledAndWritesNothing) {
  RunJob("base/b:1", "job", Modules(0));
  ASSERT_EQ(Stored().traces.size(), 1);
  EXPECT_EQ(Stored().traces[0].reads.size(), Modules(0).size());
  const Path object = node_.store() / keys::ProfileOfLayer(digest_);
  const auto written = last_write_time(object);
  RunJob("base/b:1", "job", Modules(0));
  EXPECT_EQ(last_write_time(object), written);

  ServeReadOnly();
  WithJob("base/b:1", "job", [&](const Path& tree) {
    ExpectFetchedUnasked(Modules(0).size() * kModuleBytes);
    EXPECT_TRUE(Holds(tree, Modules(0)));
    EXPECT_EQ(BytesServed("/packs/"), Modules(0).size() * kModuleBytes);
  });
}

TEST_F(LearningTest, OneSettingTurnsItOff) {
  for (const char* value : {"use", "off"}) {
    node_.SetVariable("DSEC_PROFILES", value);
    RunJob("base/b:1", "job", Modules(0));
    EXPECT_FALSE(exists(node_.store() / "profiles"));
  }
}

TEST_F(LearningTest, ATraceGainsWhatLaterRunsNeedAndLosesWhatNoneDoes) {
  RunJob("base/b:1", "job", Modules(0));
  Files more = Modules(0);
  more.merge(Modules(10));
  RunJob("base/b:1", "job", more);
  EXPECT_EQ(Stored().traces.at(0).reads.size(), more.size());

  RunJob("base/b:1", "greedy", image_);
  ASSERT_GT(Stored().traces.at(0).reads.size(), kModuleCount);
  WithJob("base/b:1", "greedy", [&](const Path& tree) {
    EXPECT_TRUE(Eventually([&] { return Status("fetched_bytes") > kModuleCount * kModuleBytes; }));
    EXPECT_TRUE(Holds(tree, {*image_.find("program")}));
  });
  MakeCold();
  EXPECT_LT(Stored().traces.at(0).reads.size(), kModuleCount / 2);
}

TEST_F(LearningTest, ACommandThatBeginsLikeAnotherLearnsOnlyItsOwnReads) {
  RunJob("base/b:1", "long", image_);
  constexpr size_t kAlike = 250;
  size_t reads = 0;
  WithJob("base/b:1", "short", [&](const Path& tree) {
    EXPECT_TRUE(Eventually([&] { return Status("fetched_bytes") > kAlike * kModuleBytes; }));
    for (size_t i = 0; i < kModuleCount; i += i < kAlike ? 1 : 2, ++reads) {
      EXPECT_TRUE(Holds(tree, {*image_.find(NameOf(i))}));
      if (i == kAlike) std::this_thread::sleep_for(Duration(200));  // Lets the prefetch get ahead.
    }
  });
  MakeCold();
  ASSERT_EQ(Stored().traces.size(), 2);
  EXPECT_EQ(Stored().traces[0].reads.size(), reads);
}

TEST_F(LearningTest, ALongJobIsPublishedWhileItRuns) {
  WithJob("base/b:1", "job", [&](const Path& tree) {
    EXPECT_TRUE(Holds(tree, Modules(0)));
    EXPECT_TRUE(Eventually([this] { return Stored().traces.size() == 1; }));
  });
}

TEST_F(LearningTest, WritersThatMeetLoseNothingAndRepeatNothing) {
  const std::shared_ptr<ObjectStore> store = OpenStore(node_.store());
  const std::string key = keys::ProfileOfLayer(digest_);
  std::atomic<int> steps = 0;
  ParallelFor(32, 32, [&](size_t writer) {
    UpdateProfile(*store, key, [&](Profile& profile) {
      if (std::ranges::count(profile.traces, writer % 8, &Trace::command) > 0) return false;
      profile.Add({.command = writer % 8});
      ++profile.learned;
      ++steps;
      return true;
    });
  });
  EXPECT_EQ(Stored().traces.size(), 8);
  EXPECT_EQ(Stored().learned, 8) << "after " << steps << " attempts";
  EXPECT_THAT(store->List(keys::kProfileLocks), testing::IsEmpty());
}

TEST_F(LearningTest, ARequestedTraceStaysAndAPathCannotLeaveTheLayer) {
  Profile profile;
  EXPECT_TRUE(profile.Add({.command = 1, .requested = true}));
  EXPECT_FALSE(profile.Add({.command = 1}));
  for (uint64_t command = 2; command < 20; ++command)
    EXPECT_TRUE(profile.Add({.command = command}));
  EXPECT_TRUE(profile.traces.back().requested);

  const StoredLayer layer(OpenStores({node_.store()}), LayerRef(digest_));
  const Trace trace{.files = {{"/program", 1}}, .reads = {{0, 0, {.size = 1}}}};
  EXPECT_THAT(MapTrace(trace, layer.image()).paths, testing::ElementsAre("program"));
}

TEST_F(LearningTest, ALayerOfAnotherNameBorrowsUnasked) {
  RunJob("base/b:1", "job", Modules(0), /*with_program=*/true);
  Files similar = image_;
  similar["task"] = "17";
  Build("workspace/other:1", similar);
  ServeReadOnly();
  WithJob("workspace/other:1", "another job", [&](const Path& tree) {
    EXPECT_TRUE(Holds(tree, {*image_.find("program")}));
    ExpectFetchedUnasked(image_["program"].size() + Modules(0).size() * kModuleBytes);
    EXPECT_TRUE(Holds(tree, Modules(0)));
  });
  MakeCold();

  node_.MustRun({"mkdsec-layer", "rm", "--store", node_.store(), "base/b:1"});
  node_.MustRun({"mkdsec-layer", "gc", "--store", node_.store(), "--grace", "0s"});
  EXPECT_THAT(FilesUnder(node_.store() / "profiles"), testing::IsEmpty());
}

TEST_F(LearningTest, AProjectsPathsAreFoundOnlyThroughItsOwnLayer) {
  digest_ = Digest::Parse(Build("workspace/private:1", image_, {"--project", "red"}));
  RunJob("workspace/private:1", "job", Modules(0), /*with_program=*/true);
  EXPECT_THAT(FilesUnder(node_.store() / "profiles"),
              testing::ElementsAre(node_.store() / keys::ProfileOfLayer(digest_)));
}

TEST_F(LearningTest, WithNoProfileAPackageAndAProgramsLibrariesArePredicted) {
  Files files = {{"bin/bash", ReadFile("/bin/bash")}, {"lib/libc.so.6", RandomBytes(1, 8 * kKiB)}};
  for (size_t i = 0; i < 20; ++i) {
    files[fmt::format("package/{}.pyc", i)] = RandomBytes(10 + i, 4 * kKiB);
    files[fmt::format("package/{}.txt", i)] = RandomBytes(50 + i, 400 * kKiB);
  }
  const Path source = MakeTree(files);
  std::filesystem::permissions(source / "bin/bash", std::filesystem::perms::owner_all);
  node_.MustRun({"mkdsec-layer", "build", "base/blind:1", source});
  Serve(Duration(20));
  store_ = StoreUrl();
  WithJob("base/blind:1", "job", [&](const Path& tree) {
    const auto was_served = [this](uint64_t size) {
      return Eventually(
          [&] { return std::ranges::count(Requests("/packs/"), size, &ServedRequest::bytes) > 0; });
    };
    EXPECT_TRUE(Holds(tree, {*files.find("package/7.pyc")}));
    ExpectFetchedUnasked(20 * 4 * kKiB);
    EXPECT_EQ(BytesServed("/packs/"), 20 * 4 * kKiB);
    std::array<char, 4> magic{};
    ReadUpTo(Open(tree / "bin/bash", O_RDONLY).get(), magic, "bash");
    EXPECT_TRUE(was_served(8 * kKiB));
  });
}

}  // namespace
}  // namespace dsec
