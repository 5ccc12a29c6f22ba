// `dsec cp` against a mock, which sends what a sandbox that had taken over its agent could.
#include <sys/stat.h>

#include "base/units.h"
#include "tests/support/tar_writer.h"
#include "tests/tools/dsec/mock_api.h"

namespace dsec {
namespace {

using testing::ElementsAre;

class HostileTar : public MockApiTest {
 protected:
  void SetUp() override {
    umask(022);
    MakeDirectories(outside());
    MakeDirectories(target());
    WriteFile(outside() / "precious", "mine");
  }

  void TearDown() override {
    EXPECT_THAT(ListDirectory(node_.scratch()), ElementsAre("outside", "target"));
    EXPECT_THAT(ListDirectory(outside()), ElementsAre("precious"));
    EXPECT_EQ(ReadFile(outside() / "precious"), "mine");
  }

  Path outside() const { return node_.scratch() / "outside"; }
  Path target() const { return node_.scratch() / "target"; }

  CommandResult Copy(const std::string& tar, bool cut = false) {
    Serve([tar, cut](http::Exchange& exchange) {
      if (exchange.path().back() == "file") throw http::StatusError(409, "it is a directory");
      exchange.BeginReply(200, "application/octet-stream");
      exchange.Write(tar);
      if (cut) Fail("cut");
    });
    return node_.Run({"dsec", "cp", "id:/data", target()});
  }
};

TEST_F(HostileTar, PathsThatLeadOutStopIt) {
  for (const TarEntry& entry :
       {TarFile("../outside/precious"), TarFile(outside() / "new"), TarDirectory("a/../../new"),
        TarHardLink("link", "../outside/precious"), TarHardLink("link", outside() / "precious")}) {
    EXPECT_THAT(Copy(Tar({entry})), Failed(1, "leads out")) << entry.path;
  }
}

TEST_F(HostileTar, LinksThatCouldLeadOutAreLeftOut) {
  const CommandResult result = Copy(Tar({
      TarSymlink("absolute", outside()),
      TarSymlink("up", "../outside"),
      TarSymlink("self", "."),
      TarSymlink("through", "self/../outside"),
      TarSymlink("deep/top", ".."),
      TarHardLink("moved", "deep/top"),
      TarSymlink("deep/far", "../.."),
  }));
  EXPECT_THAT(result, Failed(0, "left out through"));
  EXPECT_THAT(ListDirectory(target()), ElementsAre("deep", "self"));
  EXPECT_THAT(ListDirectory(target() / "deep"), ElementsAre("top"));
}

TEST_F(HostileTar, NothingIsWrittenThroughALinkThatWasThere) {
  create_symlink(outside(), target() / "directory");
  create_symlink(outside() / "precious", target() / "soft");
  create_hard_link(outside() / "precious", target() / "hard");
  EXPECT_EQ(Copy(Tar({TarFile("soft", "theirs"), TarFile("hard", "theirs")})).status, 0);
  EXPECT_EQ(ReadFile(target() / "soft") + ReadFile(target() / "hard"), "theirstheirs");
  for (const TarEntry& entry : {TarFile("directory/new"), TarDirectory("directory", 0777),
                                TarHardLink("link", "directory/precious")}) {
    EXPECT_THAT(Copy(Tar({entry})), Failed(1, "is a link")) << entry.path;
  }
}

TEST_F(HostileTar, GivesNoPrivilege) {
  const CommandResult result = Copy(Tar({
      TarDirectory(".", 0777),
      {.path = "program", .mode = 06777, .pax = {{"uid", "1234"}}},
      TarDirectory("closed", 0),
      {.path = "disk\x1b[2J", .type = TarEntry::kBlockDevice},
  }));
  EXPECT_THAT(result, Failed(0, "left out disk\\x1b[2J"));
  EXPECT_THAT(ListDirectory(target()), ElementsAre("closed", "program"));
  EXPECT_EQ(
      node_.MustRun({"stat", "-c", "%a %u", target(), target() / "program", target() / "closed"}),
      fmt::format("755 {0}\n755 {0}\n700 {0}\n", geteuid()));
}

TEST_F(HostileTar, ABrokenTransferFailsAndKeepsTheOldFile) {
  WriteFile(target() / "file", "old");
  const std::string tar = Tar({TarFile("file", std::string(kMiB, 'x'))});
  EXPECT_THAT(Copy(tar.substr(0, kMiB / 2)), Failed(1, "tar is unusable"));
  EXPECT_THAT(Copy(tar.substr(0, kMiB / 2), /*cut=*/true), Failed(1, "no whole answer"));
  EXPECT_THAT(Copy(std::string(2000, 'x')), Failed(1, "tar is unusable"));
  EXPECT_THAT(Copy(Tar({}), /*cut=*/true), Failed(1, "no whole answer"));
  EXPECT_THAT(ListDirectory(target()), ElementsAre("file"));
  EXPECT_EQ(ReadFile(target() / "file"), "old");
}

}  // namespace
}  // namespace dsec
