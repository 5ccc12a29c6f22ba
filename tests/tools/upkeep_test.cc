// dsec-sync, and mkdsec-layer's rm, pin, gc, verify and du, as a user meets them.
#include <gmock/gmock.h>
#include <sys/mount.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "base/mount.h"
#include "base/units.h"
#include "benchmarks/stores/shaped_store.h"
#include "tests/fs/stored_files.h"
#include "tests/support/random_tree.h"
#include "tests/support/tar_writer.h"
#include "tests/support/test_node.h"

namespace dsec {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using Words = std::vector<std::string>;

class Upkeep : public testing::Test {
 protected:
  void Build(const std::string& name, const std::vector<TarEntry>& entries) const {
    node_.MustRun({"mkdsec-layer", "build", name, "-"}, Tar(entries));
  }
  std::string Layer(Words words) const {
    words.insert(words.begin(), "mkdsec-layer");
    return node_.MustRun(words);
  }
  std::string Names(const Path& store) const {
    std::string names;
    for (const json& entry : json::parse(Layer({"list", "--json", "--store", store})))
      names += entry["name"].get<std::string>() + " ";
    return names;
  }
  void ExpectFailure(const Words& words, int status, const std::string& cause) const {
    const CommandResult result = node_.Run(words);
    EXPECT_EQ(result.status, status) << result.err;
    EXPECT_THAT(result.err, HasSubstr(cause));
    EXPECT_EQ(std::ranges::count(result.err, '\n'), 1) << result.err;
  }

  TestNode node_;
  const Path cloud_ = node_.scratch() / "cloud";
  const std::string data_ = RandomBytes(1, 300'000);
};

TEST_F(Upkeep, RmTakesNamesPatternsAndRetentionRules) {
  for (const char* name : {"base/a:9", "base/a:10", "base/a:2", "base/a/b:1", "toolkit/c:latest"})
    Build(name, {});
  const std::string all = Names(node_.store());
  EXPECT_EQ(Layer({"rm", "base/a", "--keep-last", "1", "--dry-run"}),
            "would remove base/a:9\nwould remove base/a:10\n");
  EXPECT_EQ(Layer({"rm", "*", "--older-than", "1h"}), "");
  ExpectFailure({"mkdsec-layer", "rm", "base/a:9", "base/none:1"}, 1, "base/none:1 is not there");
  ExpectFailure({"mkdsec-layer", "rm"}, 2, "give names");
  ExpectFailure({"mkdsec-layer", "rm", "*", "--keep-last", "some"}, 2, "some");
  ExpectFailure({"mkdsec-layer", "rm", "workspace/*"}, 0, "matches no name");
  EXPECT_EQ(Names(node_.store()), all);
  Layer({"rm", "base/*", "--keep-last", "1"});
  EXPECT_EQ(json::parse(Layer({"rm", "toolkit/c", "--json"}))[0]["name"], "toolkit/c:latest");
  EXPECT_EQ(Names(node_.store()), "base/a:2 base/a/b:1 ");

  WriteFile(node_.store() / "refs/base/a/_v/2", "damage");
  ExpectFailure({"mkdsec-layer", "gc", "--grace", "0s"}, 1, "nothing was deleted");
  ExpectFailure({"mkdsec-layer", "rm", "base/a:2"}, 1, "--force");
  Layer({"rm", "base/a:2", "--force"});
  EXPECT_EQ(json::parse(Layer({"gc", "--json"}))["freed_bytes"], 0);
}

TEST_F(Upkeep, APinHoldsContentUntilItIsRemoved) {
  Build("base/a:1", {TarFile("file", data_)});
  const std::string digest = json::parse(Layer({"pin", "base/a:1", "--json"}))[0]["digest"];
  Layer({"rm", "base/a:1"});
  Layer({"gc", "--grace", "0s"});
  EXPECT_TRUE(Layer({"cat", digest, "file"}) == data_);
  EXPECT_THAT(Layer({"pin"}), HasSubstr("base/a:1"));
  EXPECT_THAT(Layer({"du"}),
              testing::ContainsRegex("base/a:1 +293.0 KiB +29[34].* KiB +29[34].* KiB\nstore"));
  Layer({"pin", "--remove", "base/a:1"});
  ExpectFailure({"mkdsec-layer", "pin", "--remove", digest}, 1, "not pinned");
  EXPECT_THAT(Layer({"gc"}), HasSubstr("in its grace period, in packs: 1; until 2"));
  WriteFile(node_.store() / "packs/.tmp-of-a-killed-writer", data_);
  EXPECT_THAT(Layer({"gc", "--grace", "0s", "--dry-run"}),
              HasSubstr("packs that would be deleted: 1"));
  EXPECT_GT(json::parse(Layer({"gc", "--grace", "0s", "--json"}))["freed_bytes"], 2 * data_.size());
  EXPECT_THAT(FilesUnder(node_.store() / "packs"), testing::IsEmpty());
}

TEST_F(Upkeep, VerifyNamesDamageAndMendsItFromAnyStore) {
  SKIP_UNLESS_PROGRAM("fsck.erofs");
  Build("base/a:1", {TarFile("odd\nname", data_), TarFile("fine", "text")});
  node_.MustRun({"dsec-sync", node_.store(), cloud_});
  DamageCopyOf(data_, node_.store());
  ExpectFailure({"mkdsec-layer", "verify"}, 1, "--repair-from");
  EXPECT_EQ(
      json::parse(
          node_.Run({"mkdsec-layer", "verify", "base/*", "--json"}).out)["damaged"][0]["files"],
      json({"/odd\nname"}));
  const ShapedStore server(cloud_, {});
  EXPECT_THAT(Layer({"verify", "--repair-from", server.url()}), HasSubstr("repaired base/a:1"));
  EXPECT_THAT(Layer({"verify"}), testing::StartsWith("checked 1 name, 1 layer"));
  ExpectFailure({"mkdsec-layer", "verify", "base/none:1"}, 1, "is not in store");

  // A mock, since no layer that we can build is one that fsck.erofs refuses.
  WriteFile(node_.scratch() / "fsck.erofs", "#!/bin/sh\necho '<E> bad inode' >&2\nexit 1\n", 0755);
  node_.SetVariable("PATH", node_.scratch());
  EXPECT_THAT(node_.Run({"mkdsec-layer", "verify"}).out,
              HasSubstr("fsck.erofs refuses the metadata: <E> bad inode"));
  node_.SetVariable("PATH", "/none");
  ExpectFailure({"mkdsec-layer", "verify"}, 1, "install erofs-utils");
}

TEST_F(Upkeep, SyncTakesListsBudgetsAndAStoreOverHttp) {
  for (int i = 1; i <= 3; ++i)
    Build(fmt::format("base/a:{}", i), {TarFile("file", RandomBytes(i, 100'000))});
  const Path list = node_.scratch() / "uses.csv";
  WriteFile(
      list,
      "\xEF\xBB\xBFname,uses\r\nbase/a:1,10\r\nbase/a:2,60\r\nbase/a:3,15\r\nbase/a:3,15\r\n");
  Words command = {"dsec-sync", node_.store(), cloud_, "--from-file",
                   list,        "--budget",    "220K", "--dry-run"};
  EXPECT_THAT(node_.MustRun(command),
              HasSubstr("chose 2 of 3 environments, covering 90.0% of uses"));
  EXPECT_FALSE(exists(cloud_));
  command.back() = "--json";
  EXPECT_EQ(json::parse(node_.MustRun(command))["budget"]["share"], 0.9);
  EXPECT_EQ(Names(cloud_), "base/a:2 base/a:3 ");

  const ShapedStore server(node_.store(), {});
  ExpectFailure({"dsec-sync", server.url(), cloud_}, 1, "cannot be written or listed");
  ExpectFailure({"dsec-sync", server.url(), cloud_, "base/none:1", "base/a:1"}, 1,
                "base/none:1 is not in store");
  EXPECT_EQ(Names(cloud_), "base/a:1 base/a:2 base/a:3 ");
}

TEST_F(Upkeep, ASyncThatIsKilledGoesOnFromItsLastPack) {
  Build("base/a:1", {TarFile("file", RandomBytes(1, 90 * kMiB))});
  Process sync = node_.Spawn({"dsec-sync", node_.store(), cloud_, "--bwlimit", "20M"});
  ASSERT_TRUE(Eventually([&] { return exists(cloud_ / "index/log/000000000/000"); }));
  sync.Signal(SIGKILL);
  EXPECT_EQ(sync.Wait(), 128 + SIGKILL);
  EXPECT_EQ(Names(cloud_), "");
  EXPECT_LT(
      json::parse(node_.MustRun({"dsec-sync", node_.store(), cloud_, "--json"}))["chunk_bytes"],
      67 * kMiB);
  Layer({"verify", "--no-fsck", "--store", cloud_});
}

TEST_F(Upkeep, APlaceThatIsNotAStoreIsRefusedAndLeftAlone) {
  Build("base/a:1", {});
  MakeDirectories(cloud_ / "packs");
  WriteFile(cloud_ / "packs/mine", "text");
  for (const Words& words : {Words{"gc", "--grace=0"},
                             {"rm", "*"},
                             {"du", "--json"},
                             {"verify", "--json"},
                             {"pin", "--json"}}) {
    ExpectFailure({"mkdsec-layer", words[0], words[1], "--store", cloud_}, 1, "is not a store");
  }
  ExpectFailure({"dsec-sync", cloud_, node_.store()}, 1, "is not a store");
  ExpectFailure({"dsec-sync", node_.store(), cloud_}, 1, "is not a store");
  ExpectFailure({"dsec-sync", node_.store(), node_.store() / "."}, 2, "the same store");
  ExpectFailure({"dsec-sync", node_.store(), cloud_, "--bwlimit", "fast"}, 2, "fast");
  EXPECT_THAT(FilesUnder(cloud_), testing::ElementsAre(cloud_ / "packs/mine"));
}

TEST_F(Upkeep, AFullOrReadOnlyStoreLosesNothing) {
  SKIP_UNLESS_ROOT();
  MakeDirectories(cloud_);
  const Mount small("tmpfs", cloud_, "tmpfs", 0, "size=1M");
  Build("base/a:1", {TarFile("file", data_)});
  node_.MustRun({"dsec-sync", node_.store(), cloud_});
  Build("base/a:2", {TarFile("file", RandomBytes(2, 2 * kMiB))});
  ExpectFailure({"dsec-sync", node_.store(), cloud_}, 1, "No space left");
  ASSERT_EQ(mount(nullptr, cloud_.c_str(), nullptr, MS_REMOUNT | MS_RDONLY, nullptr), 0);
  ExpectFailure({"dsec-sync", node_.store(), cloud_}, 1, "Read-only file system");
  ExpectFailure({"mkdsec-layer", "rm", "*", "--store", cloud_}, 1, "Read-only file system");
  ExpectFailure({"mkdsec-layer", "gc", "--grace=0", "--store", cloud_}, 1, "Read-only file system");
  EXPECT_EQ(Names(cloud_), "base/a:1 ");
  Layer({"verify", "--no-fsck", "--store", cloud_});
}

TEST_F(Upkeep, AMountReadsOnWhileItsPacksAreRepacked) {
  SKIP_UNLESS_ROOT();
  const std::vector<TarEntry> kept = {TarFile("a", data_), TarFile("gap", RandomBytes(2, 9 * kMiB)),
                                      TarFile("z", RandomBytes(3, 300'000))};
  Build("base/a:1", {kept[0], kept[1], kept[2], TarFile("zz-dead", RandomBytes(4, 12 * kMiB))});
  Build("base/a:2", kept);
  MakeDirectories(cloud_);
  node_.MustRun({"mount.dsec", "base/a:2", cloud_});
  const Mount mounted(cloud_);
  EXPECT_TRUE(ReadFile(cloud_ / "a") == data_);
  Layer({"rm", "base/a:1"});
  EXPECT_EQ(json::parse(Layer({"gc", "--grace", "0s", "--json"}))["deleted_packs"]["count"], 1);
  for (const TarEntry& file : kept)
    EXPECT_TRUE(ReadFile(cloud_ / file.path) == file.data) << file.path;
}

}  // namespace
}  // namespace dsec
