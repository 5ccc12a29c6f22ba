// Tests layers built from writable layers, by comparing them with the mounts that wrote them.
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
using Paths = std::vector<std::string>;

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
        // GNU tar would write the names of a FIFO as separate ones.
        if (!fs::is_fifo(fs::symlink_status(path))) fs::create_hard_link(path, other, ignored);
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

  std::string TarOfUpper() const {
    return Filter({"tar", "-C", upper_, "--format=pax", "--xattrs", "--xattrs-include=*",
                   "--sparse", "-c", "."});
  }

  // Packs the directory and a tar of it, which must give one layer.
  void PackPart(const Paths& only, const Paths& omit = {}) {
    const BuildOptions options{
        .on = ParseEnvironment("base/a"), .from_upper = true, .selection = {only, omit}};
    const Digest from_directory = store_.BuildFrom("snapshot/s", upper_, options);
    EXPECT_EQ(store_.Build("snapshot/tar", TarOfUpper(), options), from_directory);
  }

  std::string ShowPart(const Paths& only, const Paths& omit = {}) {
    PackPart(only, omit);
    return store_.Show("base/a,snapshot/s");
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
    PackPart({});
  }
}

bool IsUnder(const std::string& path, const std::string& directory) {
  return path == directory || path.starts_with(directory + "/");
}

TEST_P(RandomChanges, OnlyWhatIsSelectedChanges) {
  const auto& [options, seed] = GetParam();
  std::mt19937 random(seed);
  FillLower(lower_, 4, random);
  const Mount live = MountLive(options);
  Scrambler scrambler(live.target(), seed);
  for (int step = 0; step < 60; ++step) scrambler.Step();
  const auto snapshot = [](const Path& root) {
    return Without(Without(SnapshotTree(root), "links"), "inode");
  };
  const TreeSnapshot before = snapshot(lower_);
  const TreeSnapshot after = snapshot(live.target());

  for (int round = 0; round < 4 && !HasFailure(); ++round) {
    const TreeSnapshot& pool = round % 2 == 0 ? before : after;
    const std::string only =
        std::next(pool.begin(), 1 + static_cast<int>(random() % (pool.size() - 1)))->first;
    SCOPED_TRACE(only);
    bool hides_a_file = false;
    for (Path parent = Path(only).parent_path(); !parent.empty(); parent = parent.parent_path()) {
      hides_a_file = hides_a_file || (before.contains(parent) &&
                                      !fs::is_directory(fs::symlink_status(lower_ / parent)));
    }
    if (hides_a_file) {
      EXPECT_FAILS(kContent, "has become a directory", PackPart({"/" + only}));
      continue;
    }
    PackPart({"/" + only});
    const TreeSnapshot packed = snapshot(MountOurs("base/a,snapshot/s", "ro").target());
    TreeSnapshot expected = before;
    std::erase_if(expected, [&](const auto& entry) { return IsUnder(entry.first, only); });
    for (const auto& [path, properties] : after) {
      const bool is_parent = path == "." || IsUnder(only, path);
      // A parent has the mount's attributes only if something under it changed.
      if (IsUnder(path, only) ||
          (is_parent && packed.contains(path) && packed.at(path) == properties &&
           (before.contains(path) || after.contains(only)))) {
        expected[path] = properties;
      }
    }
    EXPECT_EQ(Difference(expected, packed), "");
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
    EXPECT_EQ(ShowPart({}), "d/ d/sub/ d/sub/g=2");
  }
}

TEST_F(Upper, WhatIsExcludedStaysAsItIsBelow) {
  FillSmallLower();
  const Mount live = MountLive();
  fs::remove_all(live.target() / "d/sub");
  WriteFile(live.target() / "d/f", "changed");
  WriteFile(live.target() / "new", "3");
  Pack("base/a", {.exclude = {"d/*"}});
  EXPECT_EQ(store_.Show("base/a,snapshot/s"), "d/ d/f=1 d/sub/ d/sub/g=2 new=3");
}

TEST_F(Upper, OnlyKeepsParentsAttributesWhereSomethingChanged) {
  FillSmallLower();
  const Mount live = MountLive();
  chmod((live.target() / "d").c_str(), 0700);
  fs::remove(live.target() / "d/f");
  fs::remove(live.target() / "d/sub/g");
  WriteFile(live.target() / "d/sub/*", "3");
  WriteFile(live.target() / "d/sub/new", "4");
  EXPECT_EQ(ShowPart({"/d//sub/"}), "d/700 d/f=1 d/sub/ d/sub/*=3 d/sub/new=4");
  EXPECT_EQ(ShowPart({"/d/sub/*", "/d/f"}), "d/700 d/sub/ d/sub/*=3 d/sub/g=2");
  EXPECT_FAILS(kNotFound, "--only /d/missing", ShowPart({"/d/sub", "/d/missing"}));
  EXPECT_EQ(ShowPart({"/d/sub"}, {"/d"}), "d/ d/f=1 d/sub/ d/sub/g=2");
  EXPECT_EQ(ShowPart({"/"}, {"/d/sub/g", "/d/sub/*", "/no/such"}),
            "d/700 d/sub/ d/sub/g=2 d/sub/new=4");
}

TEST_F(Upper, AParentThatWasReplacedHidesOnlyWhatIsSelected) {
  FillSmallLower();
  MakeDirectories(lower_ / "e/sub");
  WriteFile(lower_ / "e/f", "5");
  WriteFile(lower_ / "e/sub/h", "6");
  const std::string rest = " e/ e/f=5 e/sub/ e/sub/h=6";
  const Mount live = MountLive();
  const Path d = live.target() / "d";
  fs::remove_all(d);
  EXPECT_EQ(ShowPart({"/d/sub"}), "d/ d/f=1" + rest);
  fs::create_symlink("e", d);
  EXPECT_EQ(ShowPart({"/d/sub"}), "d/ d/f=1" + rest);
  EXPECT_EQ(ShowPart({}, {"/d/sub"}), "d->e" + rest);
  fs::remove(d);
  MakeDirectories(d / "sub");
  WriteFile(d / "sub/new", "3");
  EXPECT_EQ(ShowPart({"/d/sub"}), "d/ d/f=1 d/sub/ d/sub/new=3" + rest);
  fs::remove_all(d);
  fs::rename(live.target() / "e", d);
  EXPECT_EQ(ShowPart({"/d/sub"}), "d/ d/f=1 d/sub/ d/sub/h=6" + rest);
  EXPECT_EQ(ShowPart({}, {"/d/sub/h"}), "d/ d/f=5 d/sub/");
}

TEST_F(Upper, AParentMayNotHideALinkBelow) {
  FillSmallLower();
  fs::create_symlink("d", lower_ / "bin");
  const Mount live = MountLive();
  fs::remove(live.target() / "bin");
  MakeDirectories(live.target() / "bin");
  EXPECT_FAILS(kNotFound, "leads through no link", PackPart({"/bin/f"}));
  WriteFile(live.target() / "bin/f", "3");
  EXPECT_FAILS(kContent, "give --only /bin", PackPart({"/bin/f"}));
}

TEST_F(Upper, LinksAcrossTheBorderBringTheirBytesAndNoOthers) {
  FillSmallLower();
  const Mount live = MountLive();
  const uint64_t before = store_.PackBytes();
  WriteFile(live.target() / "secret", RandomText(1, 100'000));
  // In one pair or the other, the name outside the selection comes first in the tar.
  for (const auto& [outside, inside] : {std::pair("a", "d/x"), std::pair("z", "d/y")}) {
    WriteFile(live.target() / outside, outside);
    fs::create_hard_link(live.target() / outside, live.target() / inside);
  }
  EXPECT_EQ(ShowPart({"/d"}), "d/ d/f=1 d/sub/ d/sub/g=2 d/x=a d/y=z");
  store_.Build("snapshot/s", Tar({TarFile("a", "7"), TarDirectory("d"), TarHardLink("d/x", "a")}),
               {.on = ParseEnvironment("base/a"), .from_upper = true, .selection = {{}, {"/a"}}});
  EXPECT_EQ(store_.Show("base/a,snapshot/s"), "d/ d/f=1 d/sub/ d/sub/g=2 d/x=7");
  EXPECT_LT(store_.PackBytes() - before, 1000);
}

TEST_F(Upper, TheProgramTakesATarWithHolesAndNeedsNoPrivilege) {
  FillSmallLower();
  const Mount live = MountLive();
  fs::remove(live.target() / "d/f");
  WriteFile(live.target() / "d/holes", "start");
  fs::resize_file(live.target() / "d/holes", 1 << 30);
  WriteAll(Open(live.target() / "d/holes", O_WRONLY | O_APPEND).get(), RandomText(1, 600'000),
           "it");
  WriteFile(live.target() / "d/ours", "3");
  WriteFile(live.target() / "outside", "4");
  PackPart({"/d"}, {"/d/ours"});
  EXPECT_EQ(node_.MustRun({"unshare", "--map-root-user", ProgramPath("mkdsec-layer"), "build",
                           "snapshot/piped", "-", "--from-upper", "--on", "base/a", "--only", "/d",
                           "--omit", "/d/ours"},
                          TarOfUpper()),
            store_.Load("base/a,snapshot/s").layer(1).name().digest()->ToString() + "\n");
}

TEST_F(Upper, BadSelectionsAndTarsAreRefused) {
  FillSmallLower();
  store_.BuildFrom("base/a", lower_);
  EXPECT_FAILS(kUsage, "--only 'd'", PathSelection({"d"}, {}));
  EXPECT_FAILS(kUsage, "--omit '/d/../e'", PathSelection({}, {"/d/../e"}));
  EXPECT_FAILS(kUsage, "--omit /", PathSelection({}, {"/"}));
  EXPECT_FAILS(kUsage, "--from-upper",
               store_.BuildFrom("base/b", lower_, {.selection = {{"/d"}, {}}}));
  const auto pack = [&](const std::string& tar) {
    store_.Build("snapshot/s", tar, {.on = ParseEnvironment("base/a"), .from_upper = true});
  };
  EXPECT_FAILS(kContent, "'..'", pack(Tar({TarDirectory("d"), TarFile("d/../x")})));
  EXPECT_FAILS(kContent, "not a directory", pack(Tar({TarSymlink("l", "d"), TarFile("l/f")})));
  EXPECT_FAILS(kContent, "no earlier entry made 'd'", pack(Tar({TarFile("d/f")})));
  EXPECT_FAILS(kContent, "twice", pack(Tar({TarDirectory("d"), TarSymlink("d", "/")})));
  EXPECT_FAILS(kContent, "earlier file", pack(Tar({TarDirectory("d"), TarHardLink("d/l", "d")})));
  EXPECT_FAILS(kContent, "earlier file", pack(Tar({TarHardLink("l", "l")})));
  EXPECT_FAILS(kDamaged, "entry 'x'",
               pack(Tar({TarFile("x", std::string(5000, 'x'))}).substr(0, 3000)));
  EXPECT_FAILS(kNotFound, "snapshot/s", store_.Load("snapshot/s"));
}

TEST_F(Upper, WhatWouldGiveAWrongLayerIsRefused) {
  FillSmallLower();
  fs::create_hard_link(lower_ / "d/f", lower_ / "link");
  const Mount live = MountLive("redirect_dir=on,index=on");
  fs::rename(live.target() / "d", live.target() / "e");
  store_.Build("base/other", Tar({TarFile("x")}));
  EXPECT_FAILS(kContent, "'e': what it was made from", Pack("base/other"));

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
  EXPECT_FAILS(kContent, "'link': it was changed under index=on", Pack());
  EXPECT_FAILS(kNotFound, "snapshot/s", store_.Load("snapshot/s"));
  fs::permissions(live.target() / "e/f", fs::perms::owner_all);
  ExpectPacksAs(live);
}

}  // namespace
}  // namespace dsec
