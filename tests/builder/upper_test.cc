// Packed writable layers, against the live mounts that wrote them.
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <random>

#include "base/mount.h"
#include "tests/builder/test_store.h"
#include "tests/support/errors.h"
#include "tests/support/random_tree.h"
#include "tests/support/test_node.h"
#include "tests/support/tree_snapshot.h"

namespace dsec {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

// Few names, so that entries keep taking each other's places.
constexpr const char* kNames[] = {"a", "b", "c", "d", ".wh.e"};
constexpr const char* kXattrs[] = {"user.note", "trusted.overlay.opaque", "user.overlay.opaque",
                                   "trusted.overlay.redirect", "trusted.overlay.overlay.x"};

void FillLower(const Path& directory, int depth, std::mt19937& random) {
  MakeDirectories(directory, 0750 + random() % 8);
  for (const char* name : kNames) {
    const unsigned kind = random() % 8;
    if (kind < 5 && depth > 0) {
      FillLower(directory / name, depth - 1, random);
    } else if (kind == 5) {
      fs::create_symlink("a", directory / name);
    } else if (kind != 6) {
      WriteFile(directory / name, RandomText(random(), random() % 5000));
    }
  }
}

// Changes a tree as programs would. Many attempts fail, which does no harm.
class Scrambler {
 public:
  Scrambler(Path root, unsigned seed) : root_(std::move(root)), random_(seed) {}

  void Step() {
    const Path path = Pick();
    const Path other = random_() % 2 == 0 ? Pick() : path.parent_path() / Name();
    const bool is_file = fs::is_regular_file(fs::symlink_status(path));
    std::error_code ignored;
    switch (random_() % 14) {
      case 0:
        fs::remove_all(path, ignored);
        break;
      case 1:
        fs::remove_all(path, ignored);
        mkdir(path.c_str(), 0711);
        break;
      case 2:
        unlink(path.c_str());
        BestEffort([&] { WriteFile(path, RandomText(random_(), random_() % 5000)); });
        break;
      case 3:
        if (is_file) WriteAll(Open(path, O_WRONLY | O_APPEND).get(), "more", "a file");
        break;
      case 4:
        std::ignore = lchown(path.c_str(), Id(), Id());
        break;
      case 5:
        lsetxattr(path.c_str(), kXattrs[random_() % std::size(kXattrs)], "y", 1, 0);
        break;
      case 6:
        fs::create_hard_link(path, other, ignored);
        break;
      case 7:
        unlink(path.c_str());
        random_() % 2 == 0 ? symlink("b", path.c_str()) : mkfifo(path.c_str(), 0600);
        break;
      case 8:
      case 9:
        renameat2(AT_FDCWD, path.c_str(), AT_FDCWD, other.c_str(), RENAME_EXCHANGE);
        break;
      case 10:
        if (!path.native().starts_with(other.native())) fs::remove_all(other, ignored);
        [[fallthrough]];
      default:
        rename(path.c_str(), other.c_str());
    }
  }

 private:
  const char* Name() { return kNames[random_() % std::size(kNames)]; }
  uid_t Id() { return static_cast<uid_t>(random_() % 100000); }

  // Leads through no link.
  Path Pick() {
    Path path = root_ / Name();
    while (fs::is_directory(fs::symlink_status(path)) && random_() % 4 != 0) path /= Name();
    return path;
  }

  const Path root_;
  std::mt19937 random_;
};

class Upper : public NodeTest {
 protected:
  Path NewDirectory() {
    Path path = node_.scratch() / RandomHex(4);
    MakeDirectories(path);
    return path;
  }

  Mount MountOurs(const std::string& environment, const std::string& options) {
    const Path path = NewDirectory();
    node_.MustRun({"mount.dsec", environment, path, "-o", options});
    return Mount(path);
  }

  // Builds base/a from `lower_`, and mounts `upper_` on it: by mount.dsec if `options` is empty.
  Mount MountLive(const std::string& options = "") {
    store_.BuildFrom("base/a", lower_);
    if (options.empty()) return MountOurs("base/a", "upper=" + upper_.native());
    return {"overlay", NewDirectory(), "overlay", 0,
            fmt::format("lowerdir={},upperdir={},workdir={},{}", lower_.native(), upper_.native(),
                        NewDirectory().native(), options)};
  }

  Digest Pack(const std::string& on = "base/a", SourceRules rules = {}) {
    return store_.BuildFrom(
        "snapshot/s", upper_,
        {.on = ParseEnvironment(on), .from_upper = true, .rules = std::move(rules)});
  }

  // Overlayfs counts no links of a merged directory. "inode" still says which names share a file.
  void ExpectPacksAs(const Mount& live, const std::string& on = "base/a") {
    Pack(on);
    const Mount packed = MountOurs(on + ",snapshot/s", "ro");
    EXPECT_EQ(Difference(Without(SnapshotTree(live.target()), "links"),
                         Without(SnapshotTree(packed.target()), "links")),
              "");
  }

  void FillSmallLower() {
    MakeDirectories(lower_ / "d/sub");
    WriteFile(lower_ / "d/f", "1");
    WriteFile(lower_ / "d/sub/g", "2");
  }

  TestStore store_{node_.store()};
  Path lower_ = NewDirectory();
  Path upper_ = NewDirectory();
};

class RandomChanges : public Upper,
                      public testing::WithParamInterface<std::tuple<std::string, int>> {};

TEST_P(RandomChanges, PackAsTheMountShowsThem) {
  const auto& [options, seed] = GetParam();
  std::mt19937 random(seed);
  FillLower(lower_, 4, random);
  const Mount live = MountLive(options);
  Scrambler scrambler(live.target(), seed);
  for (int round = 0; round < 4 && !HasFailure(); ++round) {
    for (int step = 0; step < 40; ++step) scrambler.Step();
    ExpectPacksAs(live);
  }
}

INSTANTIATE_TEST_SUITE_P(Mounts, RandomChanges,
                         testing::Combine(testing::Values("",
                                                          "index=off,redirect_dir=on,metacopy=on",
                                                          "index=off,userxattr"),
                                          testing::Range(1, 7)));

TEST_F(Upper, SnapshotsStack) {
  std::mt19937 random(9);
  FillLower(lower_, 4, random);
  std::string on = store_.BuildFrom("base/a", lower_).ToString();
  for (int round = 0; round < 4; ++round) {
    upper_ = NewDirectory();
    const Mount live = MountOurs(on, "upper=" + upper_.native());
    Scrambler scrambler(live.target(), round);
    for (int step = 0; step < 50; ++step) scrambler.Step();
    ExpectPacksAs(live, on);
    on += "," + Pack(on).ToString();
  }
}

TEST_F(Upper, ARenamedDirectoryStoresNoBytesAndNoWhiteouts) {
  MakeRandomTree(lower_ / "old", 1);
  WriteFile(lower_ / "old/gone", "1");
  const Mount live = MountLive();
  fs::rename(live.target() / "old", live.target() / "new");
  fs::remove(live.target() / "new/gone");
  const uint64_t before = store_.PackBytes();
  ExpectPacksAs(live);
  EXPECT_EQ(store_.PackBytes(), before);
  const StoredTree snapshot = store_.Load("base/a,snapshot/s");
  const ErofsReader& image = snapshot.layer(1).image();
  EXPECT_FALSE(image.Find(*image.Find(image.root(), "new"), "gone"));
}

TEST_F(Upper, ASnapshotInAnotherStoreTakesTheRenamedBytesAlong) {
  FillSmallLower();
  const Mount live = MountLive();
  fs::rename(live.target() / "d", live.target() / "e");
  const TestStore other;
  BuildLayer(OpenStores({other.path(), store_.path()}), {.tag = LayerRef::ParseTag("snapshot/s"),
                                                         .source = upper_,
                                                         .on = ParseEnvironment("base/a"),
                                                         .from_upper = true});
  other.BuildFrom("base/a", lower_);
  EXPECT_EQ(other.Show("base/a,snapshot/s"), "e/ e/f=1 e/sub/ e/sub/g=2");
}

TEST_F(Upper, XattrWhiteoutsDeleteInBothForms) {
  FillSmallLower();
  store_.BuildFrom("base/a", lower_);
  for (const std::string prefix : {"trusted.overlay.", "user.overlay."}) {
    upper_ = NewDirectory();
    MakeDirectories(upper_ / "d");
    WriteFile(upper_ / "d/f", "");
    ASSERT_EQ(setxattr((upper_ / "d").c_str(), (prefix + "opaque").c_str(), "x", 1, 0), 0);
    ASSERT_EQ(setxattr((upper_ / "d/f").c_str(), (prefix + "whiteout").c_str(), "", 0, 0), 0);
    Pack();
    EXPECT_EQ(store_.Show("base/a,snapshot/s"), "d/ d/sub/ d/sub/g=2");
  }
}

TEST_F(Upper, WhatIsExcludedStaysAsItIsBelow) {
  FillSmallLower();
  const Mount live = MountLive();
  fs::remove_all(live.target() / "d/sub");
  WriteFile(live.target() / "d/f", "changed");
  WriteFile(live.target() / "new", "3");
  Pack("base/a", {.exclude = {PathPattern("d/*")}});
  EXPECT_EQ(store_.Show("base/a,snapshot/s"), "d/ d/f=1 d/sub/ d/sub/g=2 new=3");
}

TEST_F(Upper, WhatWouldGiveAWrongLayerIsRefused) {
  FillSmallLower();
  fs::create_hard_link(lower_ / "d/f", lower_ / "link");
  const Mount live = MountLive("redirect_dir=on,index=on");
  fs::rename(live.target() / "d", live.target() / "e");
  store_.Build("base/other", Tar({TarFile("x")}));
  EXPECT_FAILS(kFailed, "'e': what it was made from", Pack("base/other"));

  const auto refusal = [&](std::vector<std::string> command, const Path& source) {
    command.insert(command.end(), {ProgramPath("mkdsec-layer"), "build", "snapshot/s", source,
                                   "--from-upper", "--on", "base/a"});
    const CommandResult result = node_.Run(command);
    EXPECT_EQ(result.status, 1);
    return result.err;
  };
  EXPECT_THAT(refusal({"setpriv", "--bounding-set=-sys_admin"}, upper_), HasSubstr("with sudo"));
  EXPECT_THAT(refusal({"unshare", "--map-root-user"}, upper_), HasSubstr("with sudo"));
  EXPECT_THAT(refusal({}, live.target()), HasSubstr("mounted overlay"));
  EXPECT_FAILS(kUsage, "--on", store_.BuildFrom("snapshot/s", upper_, {.from_upper = true}));

  WriteFile(live.target() / "link", "changed under both names");
  EXPECT_FAILS(kFailed, "'link': it was changed under index=on", Pack());
  EXPECT_FAILS(kNotFound, "snapshot/s", store_.Load("snapshot/s"));
  fs::permissions(live.target() / "e/f", fs::perms::owner_all);
  ExpectPacksAs(live);
}

}  // namespace
}  // namespace dsec
