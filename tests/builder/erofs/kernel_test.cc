// Tests that fsck.erofs and the kernel accept layers, and see the right files in them.
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "base/error.h"
#include "base/mount.h"
#include "base/units.h"
#include "layerstore/format/keys.h"
#include "tests/builder/test_store.h"
#include "tests/support/random_tree.h"
#include "tests/support/test_node.h"
#include "tests/support/tree_snapshot.h"

namespace dsec {
namespace {

struct stat StatusOf(const Path& path) {
  struct stat status{};
  Check(lstat(path.c_str(), &status), "cannot examine {}", path.native());
  return status;
}

class Kernel : public NodeTest {
 protected:
  Path NewDirectory() {
    Path path = node_.scratch() / RandomHex(4);
    MakeDirectories(path);
    return path;
  }

  Path MountEnvironment(const std::string& environment) {
    const Path path = NewDirectory();
    node_.MustRun({"mount.dsec", environment, path, "-o", "ro"});
    return mounts_.emplace_back(path).target();
  }

  // Runs fsck.erofs on the layer as two devices and as one flat file, and mounts the latter.
  Path CheckAndMountFlat(const std::string& name) {
    const StoredTree tree = store_.Load(name);
    const std::string stored = store_.objects().Get(keys::Metadata(tree.layer(0).digest()));
    const std::string metadata = Filter({"zstd", "-d"}, stored.substr(kHeaderSize));
    std::string device = DeviceOf(tree.layer(0));
    const Path files = NewDirectory();
    WriteFile(files / "metadata", metadata);
    WriteFile(files / "device", device);
    Fsck({"--device=" + (files / "device").native(), files / "metadata"});

    device.replace(0, metadata.size(), metadata);
    device[erofs::kSuperblockOffset + offsetof(erofs::Superblock, extra_devices)] = 0;
    WriteFile(files / "flat", device);
    Fsck({files / "flat"});
    const Path path = NewDirectory();
    Filter({"mount", "-t", "erofs", "-o", "ro,loop", files / "flat", path});
    return mounts_.emplace_back(path).target();
  }

  // Some faults make fsck.erofs print an error and still exit with 0.
  static void Fsck(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"fsck.erofs", "--extract"});
    const CommandResult result = RunCommand(arguments);
    EXPECT_EQ(result.status, 0);
    EXPECT_EQ(result.err, "");
  }

  TestStore store_{node_.store()};
  std::vector<Mount> mounts_;
};

class RandomTrees : public Kernel, public testing::WithParamInterface<int> {};

TEST_P(RandomTrees, MountAsTheirSource) {
  const Path source = node_.scratch() / "source";
  const bool sockets = GetParam() % 2 == 0;
  MakeRandomTree(source, GetParam(), {.sockets = sockets});
  const TreeSnapshot expected = SnapshotTree(source);
  const Digest digest = store_.BuildFrom("base/a:1", source, {.threads = 2});
  EXPECT_EQ(Difference(expected, SnapshotTree(CheckAndMountFlat("base/a:1"))), "");
  EXPECT_EQ(Difference(Without(expected, "links"),
                       Without(SnapshotTree(MountEnvironment("base/a:1")), "links")),
            "");
  if (sockets) return;

  const std::vector<std::string> tars[] = {
      // bsdtar 3.6 writes a wrong name for a sparse file whose long path is not UTF-8.
      {"bsdtar", "--format=pax", "--no-read-sparse"},
      {"tar", "--format=pax", "--sparse", "--xattrs", "--xattrs-include=*", "--acls"}};
  for (std::vector<std::string> command : tars) {
    command.insert(command.end(), {"--numeric-owner", "-cf", "-", "-C", source, "."});
    if (store_.Build("base/tar", Filter(command)) == digest) continue;
    ADD_FAILURE() << command[0] << " gives another layer:\n"
                  << Difference(expected, SnapshotTree(CheckAndMountFlat("base/tar")));
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomTrees, testing::Range(0, 6));

TEST_F(Kernel, AFileOver4GiBKeepsItsBytesAndItsHolesTakeNoSpace) {
  const Path source = NewDirectory();
  const Fd file = Open(source / "huge", O_WRONLY | O_CREAT);
  for (const uint64_t offset : {uint64_t{5}, 2 * kGiB - 9, 4 * kGiB - 9, 5 * kGiB + 1}) {
    lseek(file.get(), static_cast<off_t>(offset), SEEK_SET);
    WriteAll(file.get(), RandomBytes(offset, 100'000), "huge");
  }
  std::filesystem::resize_file(source / "huge", 6 * kGiB + 1);
  const Digest digest = store_.BuildFrom("base/a:1", source);
  EXPECT_EQ(store_.Build("base/b", Filter({"tar", "--format=pax", "-ScC", source, "."})), digest);
  EXPECT_LT(store_.PackBytes(), 500'000);
  EXPECT_LT(store_.Load("base/a:1").layer(0).manifest().metadata_size, 64 * kKiB);
  EXPECT_EQ(Difference(SnapshotTree(source), SnapshotTree(CheckAndMountFlat("base/a:1"))), "");
  EXPECT_EQ(Difference(Without(SnapshotTree(source), "links"),
                       Without(SnapshotTree(MountEnvironment("base/a:1")), "links")),
            "");
}

TEST_F(Kernel, ADenseFileOfSeveralSpansKeepsItsBytes) {
  std::string bytes;
  for (const std::string part = RandomText(1, kMiB + 1); bytes.size() < 65 * kMiB;) bytes += part;
  store_.Build("base/a:1", Tar({TarFile("f", bytes)}), {.threads = 2});
  EXPECT_TRUE(ReadFile(MountEnvironment("base/a:1") / "f") == bytes);
}

// Each size moves the directory's end and the inodes after it, across every border in a block.
TEST_F(Kernel, DirectoriesAndXattrsOfAnySizeAreRead) {
  std::vector<TarEntry> entries;
  for (int size = 3800; size < 4200; size += 3) {
    const std::string directory = fmt::format("d{}/", size);
    for (int used = 27; used < size; used += 212) {
      const int length = std::clamp(size - used - 12, 4, 200);
      entries.push_back(TarFile(fmt::format("{}{:0{}}", directory, used, length)));
    }
    entries.push_back(TarFile(fmt::format("x{}", size), "bytes"));
    entries.back().pax["SCHILY.xattr.user.a"] = RandomText(size, size == 3800 ? 65535 : size);
  }
  store_.Build("base/a:1", Tar(entries));
  const TreeSnapshot mounted = SnapshotTree(CheckAndMountFlat("base/a:1"));
  for (const TarEntry& entry : entries) {
    ASSERT_TRUE(mounted.contains(entry.path)) << entry.path;
    if (entry.pax.empty()) continue;
    EXPECT_EQ(mounted.at(entry.path).at("xattr user.a"), entry.pax.begin()->second);
  }
}

TEST_F(Kernel, FindsOddNamesAndLetsCpFinish) {
  const std::string bytes = RandomText(1, 1'400'000);
  store_.Build("base/a:1",
               Tar({TarFile("!a", bytes), TarSymlink("l", "!a"), TarHardLink("m", "l")}));
  const Path root = MountEnvironment("base/a:1");
  EXPECT_FALSE(ReadFileIfExists(root / "*"));
  EXPECT_EQ(StatusOf(root / "!a").st_blocks, RoundUp(bytes.size(), 4096) / 512);
  EXPECT_EQ(lseek(Open(root / "!a", O_RDONLY).get(), 0, SEEK_HOLE), bytes.size());
  Filter({"cp", root / "l", node_.scratch() / "copy"});
  EXPECT_TRUE(ReadFile(node_.scratch() / "copy") == bytes);
  EXPECT_EQ(StatusOf(root / "m").st_mode, S_IFLNK | 0777);
  EXPECT_EQ(StatusOf(root / "m").st_nlink, 2);
}

TEST_F(Kernel, TheTarCorpusMountsAsBsdtarUnpacksIt) {
  SKIP_UNLESS(TarCorpus(), Lacks(Absent::kTarCorpus));
  int archives = 0;
  for (const std::string& name : ListDirectory(*TarCorpus())) {
    if (!name.ends_with(".tar")) continue;
    SCOPED_TRACE(name);
    ++archives;
    const Path unpacked = NewDirectory();
    const int64_t start = UnixSeconds() - 1;
    const CommandResult result =
        RunCommand({"bsdtar", "--numeric-owner", "-xpf", *TarCorpus() / name, "-C", unpacked});
    SCOPED_TRACE(result.err);
    TreeSnapshot expected = SnapshotTree(unpacked);
    // An implied directory gets the current time when unpacked, but the time 0 in a layer.
    for (auto& [path, properties] : expected) {
      if (std::stoll(properties["time"]) >= start) properties["time"] = "0.000000000";
    }
    EXPECT_NO_THROW({
      store_.BuildFrom("base/a", *TarCorpus() / name);
      EXPECT_EQ(Difference(expected, SnapshotTree(CheckAndMountFlat("base/a"))), "");
    });
  }
  EXPECT_GT(archives, 0);
}

// Few names, so that the paths of different layers often collide.
std::vector<TarEntry> RandomLayer(std::mt19937& random) {
  std::vector<TarEntry> entries;
  for (int i = 0; i < 12; ++i) {
    std::string parent;
    for (auto depth = random() % 4; depth > 0; --depth) parent += random() % 2 == 0 ? "a/" : "b/";
    const std::string name(1, "abcd"[random() % 4]);
    const std::string number = std::to_string(random() % 1000);
    const TarEntry choices[] = {TarDirectory(parent + ".", random() % 01000),
                                TarDirectory(parent + name, random() % 01000),
                                TarFile(parent + name, number),
                                TarFile(parent + "f", number),
                                TarSymlink(parent + "c", number),
                                TarFile(fmt::format("{}.wh.{}", parent, name)),
                                TarFile(parent + ".wh..wh..opq")};
    TarEntry entry = choices[random() % std::size(choices)];
    entry.pax = {{"mtime", number}, {"uid", number}, {"SCHILY.xattr.user.n" + name, number}};
    // Nothing can go beneath a file.
    if (std::ranges::none_of(entries, [&](const TarEntry& earlier) {
          return earlier.type != TarEntry::kDirectory && entry.path.starts_with(earlier.path + "/");
        })) {
      entries.push_back(entry);
    }
  }
  return entries;
}

TreeSnapshot SnapshotOf(const StoredTree& tree) {
  TreeSnapshot snapshot;
  const MergedTree& merged = tree.merged();
  const auto add = [&](const std::string& path, const MergedTree::Node& node) {
    const Attributes attributes = merged.AttributesOf(node);
    auto& properties = snapshot[path];
    properties["mode"] = fmt::format("{:o}", attributes.mode);
    properties["owner"] = fmt::format("{}:{}", attributes.uid, attributes.gid);
    properties["time"] = fmt::format("{}.{:09}", attributes.mtime, attributes.mtime_nanoseconds);
    for (const auto& [name, value] : attributes.xattrs) properties["xattr " + name] = value;
    if (attributes.IsSymlink())
      properties["target"] = merged.ImageOf(node).TargetOf(node.shown.inode);
  };
  add(".", merged.Root());
  merged.Walk(merged.Root(), add);
  return snapshot;
}

TEST_F(Kernel, OverlayfsShowsTheMergedTree) {
  std::mt19937 random(1);
  constexpr int kLayers = 24;
  for (int i = 0; i < kLayers; ++i) {
    store_.Build(fmt::format("base/l:{}", i), Tar(RandomLayer(random)));
  }
  for (int stack = 0; stack < 80; ++stack) {
    std::string environment = fmt::format("base/l:{}", random() % kLayers);
    for (int i = 0; i < stack % 5; ++i)
      environment += fmt::format(",base/l:{}", random() % kLayers);
    TreeSnapshot mounted = SnapshotTree(MountEnvironment(environment));
    for (const char* property : {"links", "inode", "size", "bytes at 0"}) {
      mounted = Without(mounted, property);
    }
    ASSERT_EQ(Difference(SnapshotOf(store_.Load(environment)), mounted), "") << environment;
  }
}

}  // namespace
}  // namespace dsec
