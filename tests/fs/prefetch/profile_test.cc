// Profiles and prefetching, judged by the requests that reach the store.
#include "fs/client/environment_mount.h"
#include "tests/fs/mount_fixture.h"
#include "tests/fs/stored_files.h"

namespace dsec {
namespace {

using testing::IsEmpty;

constexpr size_t kFileCount = 400;
constexpr size_t kFileSize = 20 * kKiB;  // One chunk.
constexpr const char* kOwnPacks = "/packs/";
constexpr const char* kProfilePacks = "/profiles/packs/";

uint64_t SizeOf(const Files& files) {
  uint64_t total = 0;
  for (const auto& [name, bytes] : files) total += bytes.size();
  return total;
}

class ProfileTest : public MountTest {
 protected:
  void SetUp() override {
    SKIP_UNLESS_ROOT();
    // Here only requested recordings count. learning_test.cc has the others.
    node_.SetVariable("DSEC_PROFILES", "use");
    digest_ = Build("base/b:1", image_);
    Serve();
  }

  // A fifth of the files, no two of them neighbours.
  Files Job(size_t number = 0) const {
    Files files;
    for (size_t i = number; i < kFileCount; i += 5) files.insert(*image_.find(FileName(i)));
    return files;
  }

  std::vector<PublishedProfile> Record(const std::string& environment, const Files& files,
                                       const std::string& command = "job") {
    node_.MustRun({"dsecfsd", "start"});
    EnvironmentMount recording({.root = node_.root(),
                                .stores = {node_.store()},
                                .environment = environment,
                                .command = {command},
                                .record = true});
    const Mount place(MakeTree());
    recording.AttachAt(place.target());
    EXPECT_TRUE(Holds(place.target(), files));
    return recording.PublishProfile();
  }

  // Makes the layer much used, and runs the upkeep.
  void Pack() {
    for (int i = 0; i < 16; ++i)
      node_.MustRun({"mkdsec-layer", "compose", "--store", node_.store(),
                     fmt::format("env/e{}:1", i), "base/b:1"});
    node_.MustRun({"mkdsec-layer", "gc", "--store", node_.store()});
  }

  // On a cold node, a mount must fetch `files` before they are read, and little else.
  void ExpectForeseen(const std::string& environment, const Files& files,
                      const std::string& options = "") {
    MakeCold();
    const Path mounted = MountNew(environment, options);
    const auto data = [this] { return BytesServed(kOwnPacks) + BytesServed(kProfilePacks); };
    EXPECT_TRUE(Eventually([&] { return data() >= SizeOf(files); })) << data();
    EXPECT_TRUE(Holds(mounted, files));
    EXPECT_LE(Status("fetched_bytes"), SizeOf(files) * 11 / 10 + 64 * kKiB);
    Unmount(mounted);
  }

  // A prefetch by profile on a cold node must be all that reading `files` needs.
  void ExpectPrefetched(const std::string& environment, const Files& files, const Words& flags) {
    MakeCold();
    Words command = {"dsecfsd", "prefetch", environment};
    command.insert(command.end(), flags.begin(), flags.end());
    node_.MustRun(command);
    EXPECT_LE(Status("fetched_bytes"), SizeOf(files) * 11 / 10 + 64 * kKiB);
    node_.MustRun({"dsecfsd", "stop"});
    ExpectToRead(environment, files);
    EXPECT_EQ(Status("requests"), 0U);
  }

  const Files image_ = RandomFiles(1, kFileCount, kFileSize);
  std::string digest_;
};

TEST_F(ProfileTest, AWarmNodeRecordsAllAndAColdOneUsesItUnasked) {
  const Path other_user = MountNew("base/b:1");
  ASSERT_TRUE(Holds(other_user, image_));
  const std::string resolved = node_.MustRun({"mkdsec-layer", "resolve", "base/b:1"});
  const std::vector<PublishedProfile> published = Record("base/b:1", Job());
  ASSERT_EQ(published.size(), 1U);
  EXPECT_EQ(published[0].files, Job().size());
  EXPECT_EQ(published[0].stored_bytes, SizeOf(Job()));
  EXPECT_EQ(node_.MustRun({"mkdsec-layer", "resolve", "base/b:1"}), resolved);
  Unmount(other_user);

  for (const std::string& name : {std::string("base/b:1"), digest_}) {
    ExpectForeseen(name, Job());
    EXPECT_THAT(Requests(kProfilePacks), IsEmpty());
  }
  uint64_t added = 0;
  for (const Path& file : FilesUnder(node_.store() / "profiles")) added += file_size(file);
  EXPECT_LT(added, SizeOf(image_) / 100);
}

TEST_F(ProfileTest, UpkeepPacksTheProfileOfAMuchUsedLayer) {
  Record("base/b:1", Job());
  node_.MustRun({"mkdsec-layer", "gc", "--store", node_.store()});
  EXPECT_FALSE(exists(node_.store() / "profiles/packs"));
  Pack();
  ExpectForeseen("base/b:1", Job());
  EXPECT_THAT(Requests(kOwnPacks), IsEmpty());
  // With no reader, whose reads could overtake the requests and split them.
  ExpectPrefetched("base/b:1", Job(), {"--profile"});
  EXPECT_THAT(Requests(kProfilePacks).size(), testing::AllOf(testing::Gt(0U), testing::Le(4U)));
}

TEST_F(ProfileTest, JobsMerge) {
  Record("base/b:1", Job(0), "one");
  Record("base/b:1", Job(2), "other");
  Record("base/b:1", Job(1), "one");
  Files all = Job(0);
  all.merge(Job(1));
  all.merge(Job(2));
  ExpectForeseen("base/b:1", all);
}

TEST_F(ProfileTest, RecordingTheSameAgainStoresNothingMore) {
  const auto stored = [&] {
    std::vector<Path> files = FilesUnder(node_.store());
    // The node writes its lease on a timer, whatever is recorded.
    std::erase_if(files,
                  [](const Path& file) { return file.parent_path().filename() == "tombstones"; });
    return files;
  };
  Record("base/b:1", Job());
  const std::vector<Path> before = stored();
  Record("base/b:1", Job());
  EXPECT_EQ(stored(), before);
}

TEST_F(ProfileTest, ABadProfileOrPackOnlyCostsTime) {
  const std::function<void(const Path&)> harms[] = {
      [](const Path& file) { FlipByte(file, std::filesystem::file_size(file) / 2); },
      [](const Path& file) { std::filesystem::resize_file(file, 100); },
      [](const Path& file) { WriteFile(file, RandomBytes(0, std::filesystem::file_size(file))); },
      [](const Path& file) { std::filesystem::remove(file); }};
  for (const char* folder : {"profiles/packs", "profiles"}) {
    for (const auto& harm : harms) {
      Record("base/b:1", Job(), "one");
      Record("base/b:1", Job(), "other");
      Pack();
      for (const Path& file : FilesUnder(node_.store() / folder)) harm(file);
      MakeCold();
      ExpectToRead("base/b:1", Job());
      MakeCold();
      node_.MustRun({"dsecfsd", "prefetch", "--profile", "base/b:1"});
    }
  }
  Record("base/b:1", Job());
  ExpectForeseen("base/b:1", Job());
}

TEST_F(ProfileTest, AStaleProfileNeverShowsOldBytes) {
  Record("base/b:1", Job());
  const Files same_names_and_sizes = RandomFiles(2, kFileCount, kFileSize);
  Build("base/b:2", same_names_and_sizes);
  MakeCold();
  ExpectToRead("base/b:2", same_names_and_sizes);
}

TEST_F(ProfileTest, ANextVersionStartsFromItsPredecessors) {
  Record("base/b:1", Job());
  Files next = image_;
  Files job = Job();
  for (Files* files : {&next, &job}) {
    (*files)[FileName(5)] = RandomBytes(5, 5 * kFileSize);
    (*files)[FileName(10)] = RandomBytes(10, kFileSize);
    files->erase(FileName(15));
    for (size_t moved = 100; moved < 200; moved += 5) {
      (*files)["elsewhere/" + FileName(moved)] = files->extract(FileName(moved)).mapped();
    }
    (*files)["elsewhere/" + FileName(150)] += "moved and changed";
  }
  Build("base/b:2", next);
  ExpectForeseen("base/b:2", job);
  ExpectPrefetched("base/b:2", job, {"--profile"});
}

TEST_F(ProfileTest, ABasesProfileServesEveryWorkspaceOnIt) {
  Build("workspace/one:1", {{"one", "one"}});
  Build("workspace/other:1", {{"other", "other"}});
  Record("base/b:1,workspace/one:1", Job());
  ExpectForeseen("base/b:1,workspace/other:1", Job());
}

TEST_F(ProfileTest, AProfileCanBeLentToAnotherName) {
  Files files = image_;
  files["task"] = "17";
  Build("workspace/task-17:1", files);
  files["task"] = "18";
  Build("workspace/task-18:1", files);
  Record("workspace/task-17:1", Job());

  EXPECT_TRUE(Refuses(node_.Run({"dsecfsd", "prefetch", "--profile", "workspace/task-18:1"}), 0,
                      {"workspace/task-18:1 has no profile"}));
  ExpectPrefetched("workspace/task-18:1", Job(), {"--profile-from", "workspace/task-17:1"});
  ExpectForeseen("workspace/task-18:1", Job(), "profile_from=workspace/task-17:1");
}

TEST_F(ProfileTest, PrefetchByProfileIsAllThatTheJobNeeds) {
  Record("base/b:1", Job());
  ExpectPrefetched("base/b:1", Job(), {"--profile"});
}

TEST_F(ProfileTest, AFullPrefetchOutlastsTheStore) {
  ExpectPrefetched("base/b:1", image_, {});
  StopServing();
  ExpectToRead("base/b:1", image_);
}

TEST_F(ProfileTest, PrefetchRefusesWhatTheCacheCannotHold) {
  EXPECT_TRUE(Refuses(node_.Run({"dsecfsd", "prefetch", "--cache-size", "4M", "base/b:1"}), 1,
                      {"base/b:1", "cache_size"}));
  EXPECT_THAT(Requests(kOwnPacks), IsEmpty());
}

TEST_F(ProfileTest, PrefetchAlsoKeepsWhatWasAboutToBeEvicted) {
  Build("base/part:1", Job());
  Build("base/filler:1", RandomFiles(2, kFileCount, kFileSize));
  node_.SetVariable("DSEC_CACHE_SIZE", "16M");
  for (const char* name : {"base/part:1", "base/filler:1", "base/b:1"}) {
    node_.MustRun({"dsecfsd", "prefetch", name});
  }
  node_.MustRun({"dsecfsd", "stop"});
  ExpectToRead("base/b:1", image_);
  EXPECT_EQ(Status("requests"), 0U);
}

}  // namespace
}  // namespace dsec
