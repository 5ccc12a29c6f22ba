// `dsec prepare-vm` and the first use, with an apt that knows only a directory of the test's.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cstdlib>

#include "base/thread_pool.h"
#include "launcher/backends/vm/boot/boot_files.h"
#include "tests/launcher/backends/vm/fake_kernel.h"
#include "tests/support/test_node.h"

namespace dsec {
namespace {

using testing::Contains;
using testing::ContainsRegex;
using testing::EndsWith;
using testing::HasSubstr;

class PrepareVm : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_UNLESS_PROGRAM("apt-get");
    SKIP_UNLESS_PROGRAM("dpkg-scanpackages");
    const Path apt = node_.scratch() / "apt";
    for (const Path& path : {archive_, apt / "etc/apt/apt.conf.d", apt / "var/cache/apt",
                             apt / "var/lib/apt/lists/partial"}) {
      MakeDirectories(path);
    }
    WriteFile(apt / "etc/apt/sources.list",
              fmt::format("deb [trusted=yes] copy:{} ./\n", archive_.native()));
    WriteFile(apt / "config",
              fmt::format("Dir \"{}\";\nDir::State::Status \"/dev/null\";\n", apt.native()));
    setenv("APT_CONFIG", (apt / "config").c_str(), 1);
  }
  void TearDown() override { unsetenv("APT_CONFIG"); }

  // As Debian does: a package for the release, and a version of the metapackage that names it.
  void Publish(const std::string& release) const {
    const TemporaryDirectory tree(node_.scratch());
    MakeDeb(archive_, tree.path(), "linux-image-cloud-amd64", release,
            fmt::format("kmod, linux-image-{0} (= {0})", release));
    FakeKernel{.release = release}.WriteTo(tree.path());
    MakeDeb(archive_, tree.path(), "linux-image-" + release, release, "kmod | other");
    Index();
  }
  void Index() const {
    WriteFile(
        archive_ / "Packages",
        RunCommand({"dpkg-scanpackages", "--multiversion", "."}, {.directory = archive_}).out);
    node_.MustRun({"apt-get", "update"});
  }
  std::string Doctor() const { return node_.Run({"dsec", "doctor"}).out; }

  TestNode node_;
  Path archive_ = node_.scratch() / "archive";
  BootFileOptions options_{node_.root() / "guest", ProgramPath("dsec-agent")};
};

TEST_F(PrepareVm, TakesTheNewestCloudKernelOrTheOneNamed) {
  for (const char* release : {"6.1.0", "6.12.0+b1", "6.9.0"}) Publish(release);
  EXPECT_THAT(Doctor(), ContainsRegex("warning +guest kernel .*run: dsec prepare-vm"));
  EXPECT_EQ(node_.MustRun({"dsec", "prepare-vm"}), "6.12.0+b1\n");
  EXPECT_THAT(Doctor(), ContainsRegex("ok +guest kernel +6.12.0.b1, without DAX, without DAMON"));
  EXPECT_EQ(node_.MustRun({"dsec", "prepare-vm", "--kernel", "linux-image-6.9.0"}), "6.9.0\n");

  const Path elsewhere = node_.scratch() / "elsewhere";
  node_.SetVariable("DSEC_GUEST_DIR", elsewhere);
  node_.MustRun({"dsec", "prepare-vm", "--kernel", archive_ / "linux-image-6.1.0_6.1.0.deb"});
  EXPECT_EQ(NodeBootFiles({elsewhere, options_.agent_program}).release, "6.1.0");
  EXPECT_EQ(NodeBootFiles(options_).release, "6.9.0");
}

TEST_F(PrepareVm, JoinsAnImageAndItsModules) {
  const Path modules = node_.scratch() / "modules";
  const Path image = node_.scratch() / "image";
  FakeKernel{.release = "6.8.0"}.WriteTo(modules);
  MakeDirectories(image);
  std::filesystem::rename(modules / "boot", image / "boot");
  MakeDeb(archive_, modules, "linux-modules-6.8.0");
  MakeDeb(archive_, image, "linux-image-6.8.0", "1", "linux-modules-6.8.0");
  Index();
  EXPECT_EQ(node_.MustRun({"dsec", "prepare-vm", "--kernel", "linux-image-6.8.0"}), "6.8.0\n");
}

TEST_F(PrepareVm, FindsUbuntusKernelAndAnImageInABinaryPackage) {
  const Path tree = node_.scratch() / "tree";
  FakeKernel{.release = "6.19.0", .modules_parent = "usr/lib/modules"}.WriteTo(tree);
  for (const std::string name : {"vmlinuz", "config"}) {
    rename(tree / "boot" / (name + "-6.19.0"), tree / "usr/lib/modules/6.19.0" / name);
  }
  MakeDeb(archive_, tree, "linux-binary-6.19.0");
  MakeDeb(archive_, node_.scratch() / "empty", "linux-image-generic", "1", "linux-binary-6.19.0");
  Index();
  EXPECT_EQ(node_.MustRun({"dsec", "prepare-vm"}), "6.19.0\n");
  EXPECT_THAT(Doctor(), ContainsRegex("ok +guest kernel +6.19.0, with DAX"));
}

TEST_F(PrepareVm, SaysWhatToRunWhenAptFails) {
  const auto complaint = [&](const std::vector<std::string>& command) {
    const CommandResult result = node_.Run(command);
    EXPECT_EQ(result.status, 1);
    return result.err;
  };
  EXPECT_THAT(complaint({"dsec", "prepare-vm"}),
              HasSubstr("apt knows no package linux-image-cloud-amd64; run apt-get update"));
  Publish("6.1.0");
  EXPECT_THAT(complaint({"dsec", "prepare-vm", "--kernel", "linux-image-6.*"}),
              HasSubstr("apt knows no package"));
  std::filesystem::remove(archive_ / "linux-image-6.1.0_6.1.0.deb");
  EXPECT_THAT(complaint({"dsec", "prepare-vm"}),
              ContainsRegex("cannot download .*run apt-get update"));

  node_.SetVariable("PATH", node_.scratch());
  EXPECT_THAT(complaint({"dsec", "prepare-vm"}), HasSubstr("--kernel FILE.deb"));
  EXPECT_THAT(Doctor(), ContainsRegex("warning +qemu .*apt-get install qemu-system-x86"));
}

TEST_F(PrepareVm, HappensAtFirstUseBesideOtherProcesses) {
  Publish("6.1.0");
  std::vector<Process> others(3);
  for (Process& other : others) other = node_.Spawn({"dsec", "prepare-vm"});
  std::vector<std::string> kernels(8);
  ParallelFor(kernels.size(), kernels.size(),
              [&](size_t index) { kernels[index] = ReadFile(NodeBootFiles(options_).kernel); });
  EXPECT_THAT(kernels, testing::Each(FakeBzImage("6.1.0")));
  for (Process& other : others) EXPECT_EQ(other.Wait(), 0);

  EmptyDirectory(options_.directory);
  EXPECT_EQ(NodeBootFiles(options_).release, "6.1.0");
}

TEST(DebiansKernel, IsUnpackedAndHasEveryDriver) {
  const char* directory = std::getenv("DSEC_GUEST_DIR");
  SKIP_UNLESS(directory != nullptr, "needs DSEC_GUEST_DIR, which tools/dev test sets");
  const BootFiles files = NodeBootFiles({directory, ProgramPath("dsec-agent")});
  EXPECT_EQ(MappedFile(files.kernel).bytes().substr(1, 3), "ELF");
  EXPECT_TRUE(files.can_use_dax);
  for (const char* module : {"-erofs.ko", "-nd_virtio.ko", "-virtio_balloon.ko"}) {
    EXPECT_THAT(ModulesIn(files.initramfs), Contains(EndsWith(module)));
  }
}

}  // namespace
}  // namespace dsec
