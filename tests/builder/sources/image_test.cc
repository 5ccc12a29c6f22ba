// Tests building from images made by mkfs.erofs, and using mounts from other programs.
#include <gmock/gmock.h>
#include <sys/xattr.h>

#include "base/mount.h"
#include "base/units.h"
#include "tests/builder/test_store.h"
#include "tests/support/errors.h"
#include "tests/support/random_tree.h"
#include "tests/support/test_node.h"
#include "tests/support/tree_snapshot.h"

namespace dsec {
namespace {

class Images : public NodeTest {
 protected:
  void SetUp() override {
    SKIP_UNLESS_ROOT();
    SKIP_UNLESS_PROGRAM("mkfs.erofs");
  }

  Path NewDirectory() {
    Path path = node_.scratch() / RandomHex(4);
    MakeDirectories(path);
    return path;
  }

  Mount MountEnvironment(const std::string& environment) {
    const Path path = NewDirectory();
    node_.MustRun({"mount.dsec", environment, path});
    return Mount(path);
  }

  void MakeImage(const Path& image, const std::string& option = "-d0") const {
    Filter({"mkfs.erofs", option, image, source_});
  }

  TestStore store_{node_.store()};
  Path source_ = node_.scratch() / "source";
  Path image_ = node_.scratch() / "image";
};

TEST_F(Images, BuildAsTheKernelShowsThem) {
  MakeRandomTree(source_, 1);
  // mkfs.erofs 1.5 cannot take a name of the full length.
  Filter(
      {"find", source_, "-depth", "-name", std::string(255, '?'), "-exec", "rm", "-r", "{}", "+"});
  // A file on tmpfs needs a loop device on every kernel.
  const Mount memory("memory", NewDirectory(), "tmpfs");
  for (const char* option : {"-d0", "-zlz4"}) {
    for (const Path& image : {image_, memory.target() / "image"}) {
      MakeImage(image, option);
      store_.BuildFrom("base/a", image);
      const Path shown = NewDirectory();
      Filter({"mount", "-t", "erofs", "-o", "ro,loop", image, shown});
      const Mount original(shown);
      TreeSnapshot expected = SnapshotTree(shown);
      expected["."]["links"] = "1";  // Overlayfs counts no links for a directory that it merges.
      EXPECT_EQ(Difference(expected, SnapshotTree(MountEnvironment("base/a").target())), "")
          << option << " " << image;
      std::filesystem::remove(image);
    }
  }
}

TEST_F(Images, TakeTheRulesOfEverySource) {
  MakeDirectories(source_ / "cache");
  WriteFile(source_ / "f", "1");
  MakeImage(image_);
  const BuildOptions options = {.prefix = "opt", .rules = {{"cache"}, Owner{1, 2}, 3}};
  EXPECT_EQ(store_.BuildFrom("base/a", image_, options),
            store_.BuildFrom("base/b", source_, options));
  EXPECT_EQ(store_.Show("base/a"), "opt/ opt/f=1");
}

TEST_F(Images, ThatCannotBeReadAreRefused) {
  MakeDirectories(source_);
  WriteFile(source_ / "f", RandomBytes(1, kMiB));
  MakeImage(image_);
  const CommandResult result = node_.Run({"setpriv", "--bounding-set=-sys_admin",
                                          ProgramPath("mkdsec-layer"), "build", "base/a", image_});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, testing::HasSubstr("EROFS image needs root"));
  std::filesystem::resize_file(image_, kMiB / 2);
  EXPECT_FAILS(kDamaged, "cut short", store_.BuildFrom("base/a", image_));

  // Here the image's superblock stands where one would in the tar itself.
  const std::string bytes = ReadFile(image_).substr(512, 1024);
  store_.Build("base/a", Tar({TarFile("f", bytes)}));
  EXPECT_EQ(store_.Show("base/a"), "f=" + bytes);
}

TEST_F(Images, OverlayAttributesInASourceAreOnlyData) {
  store_.Build("base/below", Tar({TarFile("d/kept"), TarFile("other/hidden")}));
  MakeDirectories(source_ / "d");
  WriteFile(source_ / "d/file", "");
  const std::tuple<const char*, std::string, std::string> marks[] = {
      {"d", "opaque", "y"}, {"d", "redirect", "/other"}, {"d/file", "whiteout", "y"}};
  for (const auto& [path, mark, value] : marks) {
    for (const char* prefix : {"trusted.overlay.", "user.overlay."}) {
      ASSERT_EQ(setxattr((source_ / path).c_str(), (prefix + mark).c_str(), value.data(),
                         value.size(), 0),
                0);
    }
  }
  MakeImage(image_);
  const Path tar = node_.scratch() / "tar";
  Filter({"tar", "--xattrs", "--xattrs-include=*", "-cf", tar, "-C", source_, "."});
  for (const Path& source : {source_, tar, image_}) {
    store_.BuildFrom("base/above", source);
    const Mount mount = MountEnvironment("base/below,base/above");
    EXPECT_THAT(ListDirectory(mount.target() / "d"), testing::ElementsAre("file", "kept"));
    EXPECT_EQ(ReadXattrs(mount.target() / "d"), ReadXattrs(source_ / "d")) << source;
  }
}

using Roots = Images;

TEST_F(Roots, AMountedEnvironmentServesChrootAndRunc) {
  SKIP_UNLESS_PROGRAM("busybox");
  SKIP_UNLESS_PROGRAM("runc");
  TarEntry shell = TarFile("usr/bin/sh", ReadFile(*FindOnPath("busybox")));
  shell.mode = 0755;
  store_.Build("base/a", Tar({shell, TarSymlink("bin", "usr/bin"), TarDirectory("tmp", 01777)}));
  store_.Build("workspace/a",
               Tar({TarFile("run", "echo $1 >/tmp/$1 && read a </tmp/$1 && echo $a")}),
               {.prefix = "/tmp/job"});
  const Mount root = MountEnvironment("base/a,workspace/a");
  EXPECT_EQ(Filter({"chroot", root.target(), "/bin/sh", "/tmp/job/run", "chroot"}), "chroot\n");

  const Path bundle = root.target().parent_path();
  WriteFile(bundle / "config.json", fmt::format(R"({{
    "ociVersion": "1.0.2", "root": {{"path": "{}"}},
    "process": {{"cwd": "/", "user": {{"uid": 1000, "gid": 1000}},
                 "args": ["/bin/sh", "/tmp/job/run", "runc"]}},
    "mounts": [{{"destination": "/proc", "type": "proc", "source": "proc"}},
               {{"destination": "/dev", "type": "tmpfs", "source": "tmpfs"}}],
    "linux": {{"namespaces": [{{"type": "mount"}}, {{"type": "pid"}}, {{"type": "network"}}]}}
  }})",
                                                root.target().filename().native()));
  EXPECT_EQ(Filter({"runc", "--root", NewDirectory(), "run", "--bundle", bundle,
                    "dsec-test-" + RandomHex(4)}),
            "runc\n");
}

}  // namespace
}  // namespace dsec
