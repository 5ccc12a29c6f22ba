// The kernel of an environment, and the directory that keeps it.
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "base/files.h"
#include "base/thread_pool.h"
#include "base/units.h"
#include "launcher/backends/vm/boot/boot_files.h"
#include "layerstore/format/sha256.h"
#include "tests/launcher/backends/vm/fake_kernel.h"
#include "tests/support/errors.h"

namespace dsec {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class OwnKernel : public testing::Test {
 protected:
  OwnKernel() {
    MakeDirectories(tree_);
    WriteFile(options_.agent_program, "the agent");
  }

  // Under an id that has not been seen, unless one is given.
  std::optional<BootFiles> Read(const std::string& id = RandomHex(8)) const {
    return EnvironmentBootFiles(options_, Open(tree_, O_PATH).get(), id);
  }
  BootFiles WriteAndRead(const std::string& id = RandomHex(8)) const {
    EmptyDirectory(tree_);
    kernel_.WriteTo(tree_);
    return Read(id).value_or(BootFiles());
  }

  TemporaryDirectory scratch_;
  Path tree_ = scratch_.path() / "tree";
  BootFileOptions options_{scratch_.path() / "guest", scratch_.path() / "agent"};
  FakeKernel kernel_;
  Path image_ = tree_ / "boot/vmlinuz-6.1.0-9-fake";
  Path overlay_ = tree_ / "lib/modules/6.1.0-9-fake/kernel/overlay.ko";
};

TEST_F(OwnKernel, HasTheAgentAConsoleAndDriversInOrder) {
  const BootFiles files = WriteAndRead();
  EXPECT_EQ(files.release, kernel_.release);
  EXPECT_EQ(ReadFile(files.kernel), ReadFile(image_));
  EXPECT_FALSE(files.can_use_dax) << "Linux 6.1 corrupts debugged programs under DAX";
  EXPECT_FALSE(files.has_damon_reclaim);
  EXPECT_EQ(ReadFile(files.initramfs).substr(0, 6), "070701");
  const auto entries = ReadCpio(files.initramfs);
  EXPECT_EQ(entries.at("init").content, "the agent");
  EXPECT_EQ(entries.at("init").mode, S_IFREG | 0755);
  EXPECT_EQ(entries.at("dev/console").mode, S_IFCHR | 0600);
  EXPECT_EQ(entries.at("dev/console").device, makedev(5, 1));
  EXPECT_THAT(
      ModulesIn(files.initramfs),
      ElementsAre("00-virtio_ring.ko", "01-virtio_blk.ko", "02-libcrc32c.ko", "03-erofs.ko",
                  "04-overlay.ko", "05-libnvdimm.ko", "06-nd_pmem.ko", "07-virtio_pmem.ko"));
}

TEST_F(OwnKernel, DecompressesModulesUnderUsr) {
  kernel_.modules_parent = "usr/lib/modules";
  kernel_.modules.erase("erofs.ko");
  for (const auto& [file, filter] : std::map<std::string, std::string>{
           {"erofs.ko.xz", "xz"}, {"erofs.ko.zst", "zstd"}, {"erofs.ko.gz", "gzip"}}) {
    kernel_.modules[file] = Compress(FakeModule("libcrc32c"), filter);
    EXPECT_EQ(ReadCpio(WriteAndRead().initramfs).at("modules/03-erofs.ko").content,
              FakeModule("libcrc32c"));
    kernel_.modules.erase(file);
  }
}

TEST_F(OwnKernel, IsTheNewestByVersion) {
  for (const char* release : {"6.1.0-9-fake", "6.12.0-1-fake", "6.9.0-70-fake"}) {
    FakeKernel{.release = release}.WriteTo(tree_);
  }
  WriteFile(tree_ / "boot/vmlinuz-6.12.0-1-fake.sig", "a signature");
  EXPECT_EQ(Read().value_or(BootFiles()).release, "6.12.0-1-fake");
}

TEST_F(OwnKernel, IsNothingInATreeWithoutOne) {
  EXPECT_FALSE(Read());
  MakeDirectories(tree_ / "boot/grub");
  EXPECT_FALSE(Read("bare"));
  EXPECT_FALSE(EnvironmentBootFiles(options_, -1, "bare"));
}

TEST_F(OwnKernel, NamesWhatItLacks) {
  kernel_.modules.erase("libcrc32c.ko");
  EXPECT_FAILS(kNotFound, "6.1.0-9-fake: it lacks the driver libcrc32c", WriteAndRead());
  kernel_.built_in.clear();
  EXPECT_FAILS(kNotFound, "lacks the driver virtio_pci", WriteAndRead());
  RemoveTree(tree_ / "lib");
  EXPECT_FAILS(kUsage, "no /lib/modules/6.1.0-9-fake/modules.builtin", Read());
}

TEST_F(OwnKernel, DoesWithoutPmem) {
  kernel_.release = "6.15.0";
  EXPECT_TRUE(WriteAndRead().can_use_dax);
  kernel_.config = "#\n# CONFIG_FS_DAX is not set\n";
  EXPECT_FALSE(WriteAndRead().can_use_dax);
  kernel_ = {.release = "6.15.0"};
  kernel_.modules.erase("virtio_pmem.ko");
  const BootFiles files = WriteAndRead();
  EXPECT_FALSE(files.can_use_dax);
  EXPECT_THAT(ModulesIn(files.initramfs), Not(Contains(HasSubstr("nvdimm"))));
}

TEST_F(OwnKernel, FollowsLinksOnlyInsideTheTree) {
  const Path outside = scratch_.path() / "outside.ko";
  WriteFile(outside, FakeModule());
  kernel_.WriteTo(tree_);
  for (const Path& target : {outside, fs::relative(outside, overlay_.parent_path())}) {
    fs::remove(overlay_);
    fs::create_symlink(target, overlay_);
    EXPECT_FAILS(kNotFound, "lacks the driver overlay", Read());
  }
  WriteFile(tree_ / "outside.ko", FakeModule() + "inside");
  EXPECT_EQ(ReadCpio(Read().value_or(BootFiles()).initramfs).at("modules/04-overlay.ko").content,
            FakeModule() + "inside");
}

TEST_F(OwnKernel, OpensNothingButPlainFiles) {
  kernel_.WriteTo(tree_);
  fs::remove(image_);
  ASSERT_EQ(mkfifo(image_.c_str(), 0600), 0);
  EXPECT_FAILS(kUsage, "is not a plain file", Read());
  fs::remove(image_);
  fs::create_symlink(image_.filename(), image_);
  EXPECT_FAILS(kFailed, "symbolic links", Read());
}

TEST_F(OwnKernel, RefusesWhatIsNoKernel) {
  kernel_.WriteTo(tree_);
  for (const std::string& image : {std::string("text"), FakeBzImage("../../etc")}) {
    WriteFile(image_, image);
    EXPECT_FAILS(kUsage, "/boot/vmlinuz-6.1.0-9-fake is not a Linux kernel", Read());
  }
}

TEST_F(OwnKernel, BoundsWhatItReads) {
  kernel_.WriteTo(tree_);
  fs::resize_file(image_, 10 * kGiB);
  EXPECT_FAILS(kUsage, "larger than the limit", Read());

  std::string bomb;
  for (const std::string frame = Compress(std::string(kMiB, 'x'), "zstd"); bomb.size() < kMiB;) {
    bomb += frame;
  }
  WriteFile(overlay_, bomb);
  EXPECT_FAILS(kUsage, "the module overlay: it unpacks to more than", Read());

  for (int i = 0; i < 1000; ++i) WriteFile(tree_ / "boot" / std::to_string(i), "");
  EXPECT_FAILS(kUsage, "/boot has more than 1000 entries", Read());
}

TEST_F(OwnKernel, BoundsDependencies) {
  kernel_.modules["libcrc32c.ko"] = FakeModule("erofs");
  EXPECT_FAILS(kUsage, "have no end", WriteAndRead());
  std::string many;
  for (int i = 0; i < 100; ++i) {
    kernel_.modules[fmt::format("m{}.ko", i)] = FakeModule();
    many += fmt::format("m{},", i);
  }
  kernel_.modules["libcrc32c.ko"] = FakeModule(many);
  EXPECT_FAILS(kUsage, "more than 99 modules", WriteAndRead());
}

TEST_F(OwnKernel, RefusesAModuleThatIsCutShort) {
  kernel_.WriteTo(tree_);
  for (const std::string& whole : {FakeModule(), Compress(FakeModule(), "xz")}) {
    for (size_t size = 0; size < whole.size(); ++size) {
      WriteFile(overlay_, whole.substr(0, size));
      EXPECT_FAILS(kDamaged, "the module overlay", Read()) << size;
    }
  }
}

TEST_F(OwnKernel, IsNotReadASecondTime) {
  const BootFiles first = WriteAndRead("id");
  EXPECT_EQ(EnvironmentBootFiles(options_, -1, "id").value_or(BootFiles()).id, first.id);
  WriteFile(options_.agent_program, "another agent");
  const BootFiles second = EnvironmentBootFiles(options_, -1, "id").value_or(BootFiles());
  EXPECT_NE(second.id, first.id);
  EXPECT_EQ(ReadCpio(second.initramfs).at("init").content, "another agent");
  EXPECT_EQ(ReadCpio(first.initramfs).at("init").content, "the agent");
}

TEST_F(OwnKernel, DependsOnContentAlone) {
  const BootFiles first = WriteAndRead();
  options_.directory = scratch_.path() / "elsewhere";
  fs::last_write_time(overlay_, fs::file_time_type());
  const BootFiles second = Read().value_or(BootFiles());
  EXPECT_EQ(second.id, first.id);
  EXPECT_EQ(ReadFile(second.initramfs), ReadFile(first.initramfs));
  // The time of the first entry.
  EXPECT_EQ(ReadFile(first.initramfs).substr(46, 8), "00000000");

  kernel_.payload = "other code";
  const std::string with_other_image = WriteAndRead().id;
  EXPECT_NE(with_other_image, first.id);
  kernel_.modules["overlay.ko"] += "other code";
  EXPECT_NE(WriteAndRead().id, with_other_image);
}

TEST_F(OwnKernel, IsReadAgainIfItsCopyIsDamaged) {
  const BootFiles files = WriteAndRead("id");
  const std::string initramfs = ReadFile(files.initramfs);
  fs::remove(files.kernel);
  EXPECT_EQ(ReadFile(Read("id").value_or(BootFiles()).kernel), ReadFile(image_));
  fs::remove(files.initramfs);
  WriteFile(files.kernel.parent_path() / Sha256(FakeModule()).Hex(), "other bytes");
  EXPECT_EQ(ReadFile(Read("id").value_or(BootFiles()).initramfs), initramfs);
}

TEST_F(OwnKernel, IsOpenToAllUnderAnyUmask) {
  const Cleanup restore([mask = umask(077)] { umask(mask); });
  const BootFiles files = WriteAndRead();
  for (const Path& path : {files.kernel, files.initramfs}) {
    EXPECT_EQ(fs::status(path).permissions(), fs::perms(0644));
  }
  for (const Path& path : {options_.directory, files.kernel.parent_path()}) {
    EXPECT_EQ(fs::status(path).permissions(), fs::perms(0755));
  }
}

TEST_F(OwnKernel, IsMadeByManyAtOnce) {
  kernel_.WriteTo(tree_);
  std::vector<std::string> contents(16);
  ParallelFor(contents.size(), contents.size(), [&](size_t index) {
    const BootFiles files = Read(std::to_string(index % 4)).value_or(BootFiles());
    contents[index] = ReadFile(files.kernel) + ReadFile(files.initramfs);
  });
  options_.directory = scratch_.path() / "alone";
  const BootFiles alone = Read().value_or(BootFiles());
  EXPECT_THAT(contents, testing::Each(ReadFile(alone.kernel) + ReadFile(alone.initramfs)));
}

}  // namespace
}  // namespace dsec
