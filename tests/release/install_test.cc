// The main job from an installed tree and from the .deb, with the checkout out of sight.
#include <gmock/gmock.h>

#include "base/mount.h"
#include "tests/support/test_node.h"

namespace dsec {
namespace {

using testing::HasSubstr;

constexpr const char* kMainJob = R"sh(
  mount -t tmpfs hidden "$1"
  cd "$2"
  PATH=$0/sbin:$0/bin:/usr/bin:/bin
  mkdir -p base/bin workspace mounted
  cp "$(command -v busybox)" base/bin/cat
  echo hello >workspace/file
  {
    mkdsec-layer build base/tiny:1 base
    mkdsec-layer build workspace/app:1 workspace --prefix /app
    mkdsec-layer compose env/task:1 base/tiny:1 workspace/app:1 --workdir /app
    dsec-sync "$DSEC_STORE" cloud
  } >&2
  dsec run env/task:1 --store cloud -- cat file
  mount.dsec env/task:1 mounted
  cat mounted/app/file
  umount mounted
  dsecfsd stop
)sh";

constexpr const char* kComplete = R"(
  source "$0"
  COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
  "_$1"
  echo "${COMPREPLY[*]}"
)";

class Installed : public NodeTest {
 protected:
  void ExpectToWork(const Path& prefix) const {
    SKIP_UNLESS_PROGRAM("busybox");
    SKIP_UNLESS_PROGRAM("groff");
    EXPECT_EQ(node_.MustRun({"unshare", "--mount", "sh", "-ec", kMainJob, prefix, DSEC_CHECKOUT,
                             node_.scratch()}),
              "hello\nhello\n");
    for (const char* page : {"man1/dsec.1", "man1/dsec-bench.1", "man1/dsec-sync.1",
                             "man1/mkdsec-layer.1", "man8/dsecfsd.8", "man8/mount.dsec.8"}) {
      const std::string source =
          node_.MustRun({"gzip", "-dc", (prefix / "share/man" / page) += ".gz"});
      const CommandResult shown = node_.Run({"groff", "-man", "-ww", "-Tascii", "-P-cbou"}, source);
      EXPECT_EQ(shown.err, "") << page;
      EXPECT_THAT(shown.out, HasSubstr("--help")) << page;
    }
    const Path completion = prefix / "share/bash-completion/completions/mkdsec-layer";
    EXPECT_EQ(node_.MustRun({"bash", "-ec", kComplete, completion, "mkdsec-layer", "r"}),
              "replace resolve rm\n");
    EXPECT_EQ(node_.MustRun({"bash", "-ec", kComplete, completion, "mkdsec-layer", "gc", "--g"}),
              "--grace\n");
    EXPECT_THAT(ReadFile(prefix / "lib/systemd/system/dsecfsd.service"),
                HasSubstr("dsecfsd start --foreground"));
  }

  const Path build_ = ProgramPath("").parent_path().parent_path();
};

TEST_F(Installed, ByCmake) {
  node_.MustRun({"cmake", "--install", build_, "--prefix", node_.scratch() / "prefix"});
  ExpectToWork(node_.scratch() / "prefix");
}

// Unpacked, since installing it would change the machine.
TEST_F(Installed, FromTheDeb) {
  SKIP_UNLESS_PROGRAM("dpkg-shlibdeps");
  node_.MustRun({"cpack", "--config", build_ / "CPackConfig.cmake", "-B", node_.scratch()});
  const std::vector<std::string> made = ListDirectory(node_.scratch());
  ASSERT_THAT(made.back(), testing::AllOf(testing::StartsWith("dsec_"), testing::EndsWith(".deb")));
  EXPECT_THAT(node_.MustRun(
                  {"dpkg-deb", "--field", node_.scratch() / made.end()[-2], "Package", "Depends"}),
              testing::ContainsRegex("dsec-vm\n.*qemu"));
  const Path package = node_.scratch() / made.back();
  EXPECT_THAT(node_.MustRun({"dpkg-deb", "--field", package, "Depends"}),
              testing::ContainsRegex("libfuse3.*librocksdb"));
  node_.MustRun({"dpkg-deb", "--extract", package, node_.scratch() / "unpacked"});
  ExpectToWork(node_.scratch() / "unpacked/usr");
}

}  // namespace
}  // namespace dsec
