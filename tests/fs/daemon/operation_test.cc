// What an operator meets: mount(8), fstab, metrics, logs, clean-up, and users without root.
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <nlohmann/json.hpp>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/text.h"
#include "benchmarks/stores/loopback.h"
#include "tests/fs/mount_fixture.h"
#include "tests/fs/stored_files.h"

namespace dsec {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using testing::IsEmpty;

class OperationTest : public MountTest {
 protected:
  void SetUp() override {
    SKIP_UNLESS_ROOT();
    Build("base/b:1", files_);
  }

  // This affects only this process's own mount namespace.
  Mount InstallHelper() {
    const Path extra = MakeTree();
    create_symlink(ProgramPath("mount.dsec"), extra / "mount.dsec");
    const Path sbin = std::filesystem::canonical("/sbin");
    return {"test", sbin, "overlay", 0,
            fmt::format("lowerdir={}:{}", extra.native(), sbin.native())};
  }

  const Files files_ = {{"file", "bytes"}};
};

TEST_F(OperationTest, MountCanAllowSetUidProgramsAndDevices) {
  const Mount helper = InstallHelper();
  for (const auto& [options, shown] : {std::pair("defaults", "rw,nosuid,nodev,relatime\n"),
                                       {"allow_suid,allow_dev", "rw,relatime\n"}}) {
    const Mount mounted(MakeTree());
    node_.MustRun({"mount", "-n", "-t", "dsec", "base/b:1", mounted.target(), "-o", options});
    EXPECT_EQ(node_.MustRun({"findmnt", "-no", "VFS-OPTIONS", mounted.target()}), shown);
  }
}

TEST_F(OperationTest, MountAndFstabWorkWithMountsOwnOptionsAndStatuses) {
  const Mount helper = InstallHelper();
  Build("toolkit/t:1", {{"tool", "x"}});
  const Mount first(MakeTree());
  const Mount second(MakeTree());
  const Path fstab = node_.scratch() / "fstab";
  WriteFile(
      fstab,
      fmt::format("base/b:1,toolkit/t:1 {} dsec "
                  "defaults,noatime,nofail,_netdev,x-systemd.requires=dsecfsd.service,root={} 0 0\n"
                  "base/b:1,toolkit/t:1 {} dsec ro,nodev,driver=fuse,comment=x 0 0\n",
                  first.target().native(), node_.root().native(), second.target().native()));
  for (int time = 0; time < 2; ++time)
    node_.MustRun({"mount", "--all", "--no-mtab", "--fstab", fstab});
  EXPECT_EQ(json::parse(node_.MustRun({"dsecfsd", "status", "--json"}))["mounts"].size(), 2);
  for (const Mount* mounted : {&first, &second})
    EXPECT_TRUE(Holds(mounted->target(), {{"file", "bytes"}, {"tool", "x"}}));
  WriteFile(first.target() / "written", "x");
  node_.MustRun({"mount", "--no-mtab", "--fstab", fstab, "-o", "remount,ro", first.target()});
  EXPECT_FALSE(BestEffort([&] { WriteFile(first.target() / "written", "y"); }));
  Unmount(first.target());

  const auto mount = [&](const std::string& environment, const Words& more) {
    Words command = {"mount", "--no-mtab", "-t", "dsec", environment, first.target()};
    command.insert(command.end(), more.begin(), more.end());
    return node_.Run(command);
  };
  EXPECT_TRUE(Refuses(mount("base/b:1", {"-o", "fast"}), 1, {"'fast'"}));
  EXPECT_TRUE(Refuses(mount("base/absent:1", {}), 32, {"base/absent:1"}));
  EXPECT_EQ(mount("base/b:1", {"--fake"}).status, 0);
  EXPECT_THAT(ListDirectory(first.target()), IsEmpty());
  EXPECT_THAT(mount("base/b:1", {"-sv", "-o", "fast"}).out, HasSubstr("base/b:1 mounted on"));
  EXPECT_TRUE(Holds(first.target(), files_));
}

TEST_F(OperationTest, StatusMetricsAndLogsTellWhatHappened) {
  Fd occupant = ListenOnLoopback(0);
  const uint16_t port = PortOf(occupant);
  EXPECT_TRUE(Refuses(node_.Run({"dsecfsd", "start", "--metrics-listen", "here"}), 2,
                      {"--metrics-listen", "'here'"}));
  EXPECT_TRUE(Refuses(node_.Run({"dsecfsd", "start", "--cache-size", "big"}), 2,
                      {"--cache-size", "'big'"}));
  node_.SetVariable("DSEC_METRICS_LISTEN", std::to_string(port));
  node_.MustRun({"dsecfsd", "start"});
  EXPECT_THAT(node_.MustRun({"dsecfsd", "status"}), HasSubstr("cannot listen on 127.0.0.1:"));
  occupant.Reset();
  node_.MustRun({"dsecfsd", "restart"});

  const std::string content = RandomBytes(1, 1000);
  Build("toolkit/t:1", {{"damaged", content}});
  DamageCopyOf(content, node_.store() / "packs");
  // One read from the store, and one from the cache.
  for (int pass = 0; pass < 2; ++pass) {
    ExpectToRead("base/b:1", files_);
    // While the layer stays mounted, the kernel answers from its page cache.
    ASSERT_TRUE(Eventually([this] { return OfEachLayer("name").empty(); }));
  }
  EXPECT_EQ(json::parse(node_.MustRun({"dsecfsd", "status", "--json"}))["hit_rate"], 0.5);
  EXPECT_EQ(ErrorOfReading(MountNew("toolkit/t:1") / "damaged"), EIO);
  EXPECT_THAT(node_.MustRun({"dsecfsd", "status"}),
              testing::ContainsRegex("hit rate .*waits .*toolkit/t:1 .*the mount at"));

  std::string metrics;
  // Work in the background may change a count between the two.
  EXPECT_TRUE(Eventually([&] {
    const Fd scraper = ConnectOnLoopback(port);
    metrics = node_.MustRun({"dsecfsd", "metrics"});
    return SendAll(scraper, "GET /metrics HTTP/1.0\r\n\r\n") &&
           ReadToEnd(scraper.get(), "the answer").ends_with(metrics);
  }));
  EXPECT_THAT(metrics, testing::ContainsRegex(
                           "# TYPE dsecfsd_read_errors_total counter\ndsecfsd_read_errors_total "
                           "[1-9].*dsecfsd_mounts 1\n"));

  const std::string log = ReadFile(node_.root() / "daemon/log");
  std::map<std::string, json> events;
  for (const std::string_view line : Split(Trim(log), '\n'))
    events[json::parse(line).at("event")] = json::parse(line);
  EXPECT_EQ(events["read_failed"]["level"], "error");
  EXPECT_THAT(events["read_failed"]["error"], HasSubstr("does not match its digest"));
  EXPECT_THAT(events["layer_mounted"]["layer"], HasSubstr("toolkit/t:1@sha256:"));
}

TEST_F(OperationTest, UnusedMetadataAgesOutAndALargeLogIsMovedAside) {
  Build("base/kept:1", {{"kept", "bytes"}});
  Serve();
  node_.SetVariable("DSEC_METADATA_TTL", "1s");
  node_.SetVariable("DSEC_NAME_TTL", "1s");
  const Path mounted = MountNew("base/kept:1");
  const Words in_use = ListDirectory(node_.root() / "layers");
  ExpectToRead("base/b:1", files_);
  WriteAll(Open(node_.root() / "daemon/log", O_WRONLY | O_APPEND).get(),
           std::string(17 * kMiB, '\n'), "the log");
  EXPECT_TRUE(Eventually([&] { return ListDirectory(node_.root() / "layers") == in_use; }));
  EXPECT_TRUE(Eventually([&] { return ListDirectory(node_.root() / "names").empty(); }));
  EXPECT_TRUE(Eventually([&] { return file_size(node_.root() / "daemon/log") < kMiB; }));
  EXPECT_GT(file_size(node_.root() / "daemon/log.old"), 17 * kMiB);
  EXPECT_TRUE(Holds(mounted, {{"kept", "bytes"}}));
  ExpectToRead("base/b:1", files_);
}

TEST_F(OperationTest, TheRootsFilesAndSocketAreClosedToOthers) {
  node_.SetVariable("DSEC_STORE", "");
  MakeDirectories(node_.root() / "cache", 0777);
  for (const char* name : {"base/a:1", "base/b:1"})
    node_.MustRun({"mkdsec-layer", "build", name, MakeTree({{name, name}})});
  MountNew("base/a:1");
  const auto run = [&](const Words& command) {
    return RunCommand(AsNobody(command), {.directory = node_.root()});
  };
  EXPECT_EQ(run({"find", ".", "-mindepth", "1", "-readable"}).out, "");
  EXPECT_THAT(run({"ls"}).out, HasSubstr("store"));
}

TEST_F(OperationTest, AUserWithoutRootMountsThroughFuse) {
  SKIP_UNLESS_PROGRAM("fusermount3");
  // As on most machines, but only in this namespace.
  const Mount memory("test", MakeTree(), "tmpfs");
  Check(mknod((memory.target() / "fuse").c_str(), S_IFCHR, makedev(10, 229)),
        "cannot make a device");
  chmod((memory.target() / "fuse").c_str(), 0666);
  AttachMount(CloneMount(memory.target() / "fuse").get(), "/dev/fuse");
  const Mount open_to_all("/dev/fuse");

  const Path home = MakeTree({{"source/secret", "bytes"}});
  for (const char* program : {"dsecfsd", "mkdsec-layer", "mount.dsec"})
    copy_file(ProgramPath(program), home / program);
  MakeDirectories(home / "mounted");
  node_.MustRun({"chown", "-R", "65534:65534", home});
  node_.MustRun({"chmod", "755", node_.root().parent_path()});
  node_.MustRun({"chmod", "600", home / "source/secret"});
  const auto run = [&](Words command) {
    command.insert(command.begin(), {"env", "-i", "PATH=/usr/bin:/bin", "DSEC_CONFIG=/dev/null",
                                     "HOME=" + home.native()});
    return RunCommand(AsNobody(command), {.directory = home});
  };
  const Cleanup stop([&] { run({"./dsecfsd", "stop"}); });
  const Mount mounted(home / "mounted");
  ASSERT_EQ(run({"./mkdsec-layer", "build", "base/mine:1", "source", "--owner", "0:0"}).err, "");
  EXPECT_TRUE(Refuses(run({"./mount.dsec", "base/mine:1", "mounted", "-o", "upper=u"}), 32,
                      {"needs root"}));
  EXPECT_TRUE(
      Refuses(run({"./mount.dsec", "base/mine:1", "mounted"}), 0, {"read-only, with driver=fuse"}));
  KillAndAwait(json::parse(run({"./dsecfsd", "status", "--json"}).out).at("pid"));
  EXPECT_EQ(run({"cat", "mounted/secret"}).out, "bytes");
  EXPECT_TRUE(Refuses(run({"./dsecfsd", "stop"}), 1, {"base/mine:1"}));
  EXPECT_EQ(run({"fusermount3", "-u", "mounted"}).status, 0);
  EXPECT_EQ(run({"./dsecfsd", "stop"}).status, 0);
}

}  // namespace
}  // namespace dsec
