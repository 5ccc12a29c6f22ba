// Garbage collection beside running mounts.
#include <nlohmann/json.hpp>

#include "tests/fs/mount_fixture.h"
#include "tests/fs/stored_files.h"

namespace dsec {
namespace {

using testing::HasSubstr;

class Collection : public MountTest {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    if (!IsSkipped()) digest_ = Build("base/a:1", files_);
  }
  // Collects as another machine would, without being able to ask this node.
  std::string Elsewhere(Words words) {
    words.insert(words.begin(), "mkdsec-layer");
    words.insert(words.end(), {"--root", other_root_, "--store", node_.store()});
    return node_.MustRun(words);
  }
  bool HasLease() {
    const Path folder = node_.store() / "tombstones";
    return exists(folder) &&
           std::ranges::any_of(ListDirectory(folder),
                               [](const std::string& name) { return name.starts_with("lease-"); });
  }
  bool HasPacks() { return !FilesUnder(node_.store() / "packs").empty(); }

  const Files files_ = RandomFiles(1, 3, 300'000);
  const Path other_root_ = node_.scratch() / "other-root";
  std::string digest_;
};

TEST_F(Collection, AMountOutlivesItsNameAndItsWorker) {
  for (const char* options : {"", "driver=fuse"}) {
    Build("base/a:1", files_, {"--force"});
    const Path mounted = MountNew("base/a:1", options);
    ASSERT_TRUE(Eventually([&] { return HasLease(); }));
    Elsewhere({"rm", "base/a:1"});
    KillAndAwait(Status("pid"));
    EXPECT_THAT(Elsewhere({"gc", "--grace", "0s"}),
                HasSubstr("base/a:1, for the mount at " + mounted.native() + " on "));
    EXPECT_TRUE(Holds(mounted, files_));
    Unmount(mounted);
    EXPECT_TRUE(Eventually([&] { return !HasLease(); }));
    Elsewhere({"gc", "--grace", "0s"});
    EXPECT_FALSE(HasPacks());
    MakeCold();
  }
}

TEST_F(Collection, ACollectorAsksTheNodeOfItsOwnMachine) {
  Serve();
  const Path mounted = MountNew("base/a:1");
  Elsewhere({"rm", "base/a:1"});
  const Words collect = {"mkdsec-layer", "gc", "--grace", "0s", "--json", "--store", node_.store()};
  EXPECT_EQ(nlohmann::json::parse(node_.MustRun(collect))["spared"][0]["name"], "base/a:1");
  EXPECT_TRUE(Holds(mounted, files_));
  Unmount(mounted);
  node_.MustRun(collect);
  EXPECT_FALSE(HasPacks());
  // The node has the name, the metadata and the chunks.
  for (const std::string& name : {std::string("base/a:1"), "base/a:1@" + digest_}) {
    EXPECT_TRUE(Refuses(TryMount(name), 32, {"base/a:1 is not in store"}));
  }
}

TEST_F(Collection, ANodeThatCannotWriteCopiesWhatIsLeaving) {
  Build("base/named:1", {{"other", "bytes"}});
  Serve();
  node_.SetVariable("DSEC_NAME_TTL", "1s");
  const Path mounted = MountNew("base/named:1,base/a:1");
  Elsewhere({"rm", "base/a:1"});
  Elsewhere({"gc"});
  const Path rescued = node_.root() / "rescued/manifests";
  ASSERT_TRUE(Eventually([&] {
    return ReadFile(node_.root() / "daemon/log").find("content_rescued") != std::string::npos;
  }));
  EXPECT_THAT(FilesUnder(rescued), testing::SizeIs(1));
  Elsewhere({"gc", "--grace", "0s"});
  EXPECT_TRUE(ReadFile(mounted / FileName(0)) == files_.at(FileName(0)));
  KillAndAwait(Status("pid"));
  EXPECT_TRUE(Holds(mounted, files_));
  ExpectToRead("base/a:1@" + digest_, files_);
  Unmount(mounted);
  EXPECT_TRUE(Eventually([&] {
    return std::ranges::all_of(ListDirectory(rescued), [&](const auto& folder) {
      return ListDirectory(rescued / folder).empty();
    });
  }));
}

TEST_F(Collection, ARememberedNameWhoseLayerIsGoneIsLookedUpAgain) {
  Serve();
  Unmount(MountNew("base/a:1"));
  node_.MustRun({"dsecfsd", "stop"});
  EmptyDirectory(node_.root() / "layers");
  Elsewhere({"rm", "base/a:1"});
  Elsewhere({"gc", "--grace", "0s"});
  const Path anew = MakeTree({{"anew", "bytes"}});
  Elsewhere({"build", "base/a:1", anew});
  ExpectToRead("base/a:1", {{"anew", "bytes"}});
}

TEST_F(Collection, ADigestWhoseLayerIsGoneIsRefusedBeforeAnyRead) {
  Unmount(MountNew(digest_));
  Elsewhere({"rm", "base/a:1"});
  EXPECT_TRUE(Eventually([&] { return !HasLease(); }));
  node_.MustRun({"dsecfsd", "stop"});
  Elsewhere({"gc", "--grace", "0s"});
  EXPECT_TRUE(Refuses(TryMount(digest_), 32, {"is not in store"}));
}

TEST_F(Collection, DamageThatAReaderMeetsIsRecorded) {
  DamageCopyOf(files_.at(FileName(0)), node_.store() / "packs");
  const Path mounted = MountNew("base/a:1");
  EXPECT_EQ(ErrorOfReading(mounted / FileName(0)), EIO);
  EXPECT_TRUE(Eventually([&] { return exists(node_.store() / "damage"); }));
  Build("toolkit/b:1", {{"copy", files_.at(FileName(0))}});
  EXPECT_TRUE(Holds(mounted, files_));
}

}  // namespace
}  // namespace dsec
