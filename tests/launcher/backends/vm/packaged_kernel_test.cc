// The node's kernel, from a .deb.
#include "base/files.h"
#include "launcher/backends/vm/boot/boot_files.h"
#include "layerstore/core/little_endian.h"
#include "tests/launcher/backends/vm/fake_kernel.h"
#include "tests/support/errors.h"
#include "tests/support/skip.h"

namespace dsec {
namespace {

namespace fs = std::filesystem;

class PackagedKernel : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_UNLESS_PROGRAM("dpkg-deb");
    WriteFile(options_.agent_program, "the agent");
  }

  Path Pack() const {
    const TemporaryDirectory tree(scratch_.path());
    kernel_.WriteTo(tree.path());
    return MakeDeb(scratch_.path(), tree.path(), "kernel");
  }
  BootFiles Prepare() const {
    EXPECT_EQ(PrepareGuestKernel(options_.directory, Pack()), kernel_.release);
    return NodeBootFiles(options_);
  }

  TemporaryDirectory scratch_;
  BootFileOptions options_{scratch_.path() / "guest", scratch_.path() / "agent"};
  FakeKernel kernel_;
};

std::string Payload(const std::string& vmlinux, const std::string& filter) {
  std::string payload = Compress(vmlinux, filter);
  if (filter != "gzip") Append(payload, static_cast<uint32_t>(vmlinux.size()));
  return payload;
}

TEST_F(PackagedKernel, IsUnpackedIfQemuCanBootThat) {
  for (const char* filter : {"gzip", "xz", "zstd"}) {
    kernel_.payload = Payload(FakeVmlinux(true), filter);
    EXPECT_EQ(ReadFile(Prepare().kernel), FakeVmlinux(true)) << filter;
  }
  for (const std::string& payload : {Payload(FakeVmlinux(false), "xz"), std::string("unknown")}) {
    kernel_.payload = payload;
    EXPECT_EQ(ReadFile(Prepare().kernel), FakeBzImage(kernel_.release, payload));
  }
}

TEST_F(PackagedKernel, ReplacesTheEarlierOneAndLeavesItsFiles) {
  const BootFiles first = Prepare();
  kernel_ = {.release = "6.12.1", .config = "#\nCONFIG_DAMON_RECLAIM=y\n"};
  const BootFiles second = Prepare();
  EXPECT_EQ(second.release, "6.12.1");
  EXPECT_TRUE(second.has_damon_reclaim);
  EXPECT_NE(second.id, first.id);
  EXPECT_EQ(ReadFile(first.kernel), FakeBzImage(first.release));
}

TEST_F(PackagedKernel, StaysWhenABadPackageIsGiven) {
  const BootFiles good = Prepare();
  const Path bad = scratch_.path() / "bad.deb";
  EXPECT_FAILS(kNotFound, "bad.deb", PrepareGuestKernel(options_.directory, bad));
  const std::string whole = ReadFile(Pack());
  for (const std::string& bytes : {std::string("text"), whole.substr(0, whole.size() - 100)}) {
    WriteFile(bad, bytes);
    EXPECT_FAILS(kFailed, "cannot unpack", PrepareGuestKernel(options_.directory, bad));
  }
  const Path other = MakeDeb(scratch_.path(), scratch_.path() / "empty", "other");
  EXPECT_FAILS(kFailed, "holds no /boot/vmlinuz-*", PrepareGuestKernel(options_.directory, other));
  kernel_.modules.erase("erofs.ko");
  EXPECT_FAILS(kNotFound, "lacks the driver erofs", Prepare());

  EXPECT_EQ(NodeBootFiles(options_).id, good.id);
  EXPECT_TRUE(fs::is_empty(good.kernel.parent_path() / "unpacking"));
}

TEST_F(PackagedKernel, SaysHowToMendDamage) {
  const BootFiles files = Prepare();
  fs::remove(files.kernel);
  EXPECT_FAILS(kDamaged, "run: dsec prepare-vm", NodeBootFiles(options_));
  const Path record = files.kernel.parent_path() / "node.json";
  WriteFile(record, R"({"version": 2})");
  EXPECT_FAILS(kDamaged, "another version of DSec; run: dsec prepare-vm", NodeBootFiles(options_));
  WriteFile(record, "{");
  EXPECT_FAILS(kDamaged, "is damaged; run: dsec prepare-vm", NodeBootFiles(options_));
  EXPECT_EQ(Prepare().id, files.id);
}

TEST_F(PackagedKernel, OutlastsWhatIsNotUsed) {
  const BootFiles replaced = Prepare();
  kernel_.release = "6.12.1";
  const BootFiles nodes = Prepare();
  const Path tree = scratch_.path() / "tree";
  FakeKernel{.release = "5.15.0"}.WriteTo(tree);
  const auto own =
      EnvironmentBootFiles(options_, Open(tree, O_PATH).get(), "id").value_or(BootFiles());
  WriteFile(options_.directory / "the user's", "");
  for (const Path& path : fs::recursive_directory_iterator(options_.directory)) {
    fs::last_write_time(path, fs::last_write_time(path) - std::chrono::days(8));
  }

  ASSERT_TRUE(EnvironmentBootFiles(options_, -1, "id"));
  for (const Path& path : {replaced.kernel, replaced.initramfs, nodes.initramfs}) {
    EXPECT_FALSE(fs::exists(path)) << path;
  }
  for (const Path& path : {own.kernel, own.initramfs, options_.directory / "the user's"}) {
    EXPECT_TRUE(fs::exists(path)) << path;
  }
  EXPECT_EQ(NodeBootFiles(options_).id, nodes.id);
}

}  // namespace
}  // namespace dsec
