// What ls, cat, diff and export say of random stacks of layers, against the kernel's mount of them.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "base/error.h"
#include "base/mount.h"
#include "base/text.h"
#include "benchmarks/stores/shaped_store.h"
#include "tests/support/random_tree.h"
#include "tests/support/tar_writer.h"
#include "tests/support/test_node.h"
#include "tests/support/tree_snapshot.h"

namespace dsec {
namespace {

using Json = nlohmann::json;

constexpr const char* kStack = "base/a:1,base/b:1,base/c:1";

std::string BytesOf(const Json& object, const std::string& key) {
  if (object.contains(key + "_hex")) return *FromHex(object[key + "_hex"].get<std::string>());
  return object.at(key);
}

// Overlayfs counts the links that upper layers hide. Which paths share an inode is still compared.
TreeSnapshot Snapshot(const Path& root) { return Without(SnapshotTree(root), "links"); }

class RandomStacks : public NodeTest, public testing::WithParamInterface<int> {
 protected:
  // Two random trees, and on top a tar that deletes, replaces and links.
  void MakeStack(bool sockets) {
    const Path lowest = node_.scratch() / "a";
    for (const char name : {'a', 'b'}) {
      const Path source = node_.scratch() / std::string(1, name);
      MakeRandomTree(source, GetParam() * 256 + name, {.entries = 120, .sockets = sockets});
      node_.MustRun({"mkdsec-layer", "build", fmt::format("base/{}:1", name), source});
    }
    std::vector<TarEntry> top = {TarFile("marked", "1"), TarFile("many/implied/f", "2")};
    top[0].pax = {{"SCHILY.xattr.trusted.overlay.redirect", "/many"},
                  {"SCHILY.xattr.user.a b%\xFF", "1"},
                  {"mtime", "-5"}};
    std::mt19937_64 random(GetParam());
    std::set<std::string> changed = {"."};
    for (const auto& [name, properties] : SnapshotTree(lowest)) {
      const Path path = name;
      const auto is_above = [&path](const std::string& other) {
        return path.native().starts_with(other + "/");
      };
      if (name == "." || name == "many" || std::ranges::any_of(changed, is_above)) continue;
      const uint64_t choice = random() % 24;
      if (choice > 2 || path.filename().native().size() > 250) continue;
      changed.insert(name);
      if (choice == 0)
        top.push_back(TarFile(path.parent_path() / (".wh." + path.filename().native())));
      if (choice == 1) top.push_back(TarFile(path / ".wh..wh..opq"));
      if (choice == 2) top.push_back(TarHardLink(path, "marked"));
    }
    node_.MustRun({"mkdsec-layer", "build", "base/c:1", "-"}, Tar(top));
    mounted_ = MountEnvironment(kStack);
  }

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

  std::vector<Mount> mounts_;
  Path mounted_;
};

TEST_P(RandomStacks, ErofsImageMountsAsTheEnvironment) {
  MakeStack(true);
  const Path image = node_.scratch() / "out.erofs";
  node_.MustRun({"mkdsec-layer", "export", kStack, image});
  const CommandResult checked = RunCommand({"fsck.erofs", "--extract", image});
  EXPECT_EQ(checked.status, 0);
  EXPECT_EQ(checked.err, "");
  const Path path = NewDirectory();
  node_.MustRun({"mount", "-t", "erofs", "-o", "ro,loop", image, path});
  mounts_.emplace_back(path);
  EXPECT_EQ(Difference(Snapshot(mounted_), Snapshot(path)), "");

  const ShapedStore server(node_.store(), {});
  EXPECT_TRUE(ReadFile(image) == node_.MustRun({"mkdsec-layer", "export", kStack, "-", "--format",
                                                "erofs", "--store", server.url()}));
}

TEST_P(RandomStacks, TarUnpacksAndRebuildsAsTheEnvironment) {
  MakeStack(false);
  const TreeSnapshot expected = Snapshot(mounted_);
  const Path tar = node_.scratch() / "out.tar";
  EXPECT_EQ(node_.Run({"mkdsec-layer", "export", kStack, tar}).err, "");
  const Path unpacked = NewDirectory();
  node_.MustRun({"tar", "-C", unpacked, "--xattrs", "--xattrs-include=*", "--numeric-owner",
                 "--delay-directory-restore", "-xpf", tar});
  EXPECT_EQ(Difference(expected, Snapshot(unpacked)), "");

  node_.MustRun({"mkdsec-layer", "build", "base/again:1", tar});
  EXPECT_EQ(Difference(expected, Snapshot(MountEnvironment("base/again:1"))), "");
  EXPECT_EQ(node_.MustRun({"mkdsec-layer", "diff", kStack, "base/again:1"}),
            "0 added, 0 removed, 0 changed; 0 B new, 0 B as stored\n");
}

TEST_P(RandomStacks, LsAndCatShowTheMountedTree) {
  MakeStack(true);
  TreeSnapshot expected = Without(Snapshot(mounted_), "inode");
  expected.erase(".");
  for (auto& [path, properties] : expected) {
    std::erase_if(properties, [](const auto& one) { return one.first.starts_with("bytes at"); });
  }
  const std::map<std::string, std::string> type_digits = {
      {"file", "10"}, {"directory", "4"}, {"symlink", "12"}, {"character", "2"},
      {"block", "6"}, {"pipe", "1"},      {"socket", "14"}};
  TreeSnapshot listed;
  std::vector<std::string> cat = {"mkdsec-layer", "cat", kStack};
  std::string contents;
  for (const Json& file :
       Json::parse(node_.MustRun({"mkdsec-layer", "ls", kStack, "-R", "--json"}))) {
    const std::string path = BytesOf(file, "path");
    auto& properties = listed[path];
    properties["mode"] = type_digits.at(file["type"]) + BytesOf(file, "mode");
    properties["owner"] = file["uid"].dump() + ":" + file["gid"].dump();
    properties["time"] =
        fmt::format("{}.{:0>9}", file["mtime"].dump(), file["mtime_nanoseconds"].dump());
    for (const Json& xattr : file["xattrs"]) {
      properties["xattr " + BytesOf(xattr, "name")] = BytesOf(xattr, "value");
    }
    if (file.contains("target")) properties["target"] = BytesOf(file, "target");
    if (file.contains("major"))
      properties["device"] = file["major"].dump() + ":" + file["minor"].dump();
    if (file["type"] != "directory") {
      properties["size"] = std::to_string(file.value("size", file.value("target", "").size()));
    }
    if (file["type"] != "file") continue;
    cat.push_back("/" + path);
    contents += ReadFile(mounted_ / path);
  }
  EXPECT_EQ(Difference(expected, listed), "");
  EXPECT_GT(contents.size(), 1'000'000);
  EXPECT_TRUE(node_.MustRun(cat) == contents);
  EXPECT_EQ(std::ranges::count(node_.MustRun({"mkdsec-layer", "ls", kStack, "-lR"}), '\n'),
            expected.size());
}

TEST_P(RandomStacks, DiffNamesThePathsInWhichTwoMountsDiffer) {
  MakeStack(true);
  const TreeSnapshot older = Snapshot(MountEnvironment("base/a:1"));
  const TreeSnapshot newer = Snapshot(mounted_);
  std::map<std::string, std::string> expected;
  const auto absolute = [](const std::string& path) { return path == "." ? "/" : "/" + path; };
  for (const auto& [path, properties] : newer) {
    if (!older.contains(path)) expected[absolute(path)] = "added";
  }
  for (const auto& [path, properties] : older) {
    if (!newer.contains(path)) {
      expected[absolute(path)] = "removed";
    } else if (newer.at(path) != properties) {
      expected[absolute(path)] = "changed";
    }
  }
  const Json diff =
      Json::parse(node_.MustRun({"mkdsec-layer", "diff", "base/a:1", kStack, "--json"}));
  std::map<std::string, std::string> reported;
  for (const Json& entry : diff["paths"]) reported[BytesOf(entry, "path")] = entry["change"];
  EXPECT_EQ(reported, expected);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomStacks, testing::Values(1, 2, 3));

}  // namespace
}  // namespace dsec
