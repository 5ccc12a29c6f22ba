// Every release must open what every earlier one stored. make-fixture says what a fixture holds.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/mount.h"
#include "base/text.h"
#include "tests/support/test_node.h"

namespace dsec {
namespace {

using nlohmann::json;

Path Fixtures() { return Path(DSEC_CHECKOUT) / "tests/release/fixtures"; }

class Fixture : public NodeTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    SKIP_UNLESS_ROOT();
    node_.MustRun({"tar", "--zstd", "-xf", Fixtures() / GetParam(), "-C", top_});
  }

  void ExpectItsTree(const std::string& environment) const {
    node_.MustRun({"mount.dsec", environment, node_.scratch()});
    const Mount mounted(node_.scratch());
    const CommandResult sums = RunCommand({"sha256sum", "--check", "--strict", top_ / "sums"},
                                          {.directory = node_.scratch()});
    EXPECT_EQ(sums.status, 0) << sums.out << sums.err;
    EXPECT_EQ(node_.MustRun({"getfattr", "--only-values", "-n", "user.note",
                             node_.scratch() / "data/numbers"}),
              "kept");
  }

  const Path top_ = node_.root().parent_path();
};

TEST_P(Fixture, ItsStoreOpensWhole) {
  RemoveTree(node_.root());
  EXPECT_THAT(node_.MustRun({"mkdsec-layer", "verify"}),
              testing::StartsWith("checked 4 names, 3 layers"));
  EXPECT_EQ(node_.MustRun({"mkdsec-layer", "ls", "-lR", "env/fixture:1"}),
            ReadFile(top_ / "listing"));
  const json inspected =
      json::parse(node_.MustRun({"mkdsec-layer", "inspect", "--json", "env/fixture:1"}));
  EXPECT_EQ(inspected["defaults"]["workdir"], "/app");
  EXPECT_EQ(inspected["traces"], 1);
  ExpectItsTree("env/fixture:1");
}

TEST_P(Fixture, ItsStoreCanBeBuiltOnAndCollected) {
  const auto packs = [this] {
    return node_.MustRun({"find", node_.store() / "packs", "-type", "f"});
  };
  const std::string before = packs();
  WriteFile(node_.scratch() / "numbers",
            node_.MustRun({"mkdsec-layer", "cat", "base/fixture:1", "data/numbers"}));
  node_.MustRun({"mkdsec-layer", "build", "toolkit/new:1", node_.scratch()});
  node_.MustRun({"mkdsec-layer", "gc"});
  node_.MustRun({"mkdsec-layer", "gc", "--grace", "0s"});
  EXPECT_EQ(packs(), before);
  EXPECT_THAT(node_.MustRun({"mkdsec-layer", "verify"}),
              testing::StartsWith("checked 5 names, 4 layers"));
}

TEST_P(Fixture, ItsNodeServesWithoutTheStore) {
  RemoveTree(node_.store());
  // Or else metadata as old as the fixture would be trimmed.
  node_.SetVariable("DSEC_METADATA_TTL", "36500d");
  ExpectItsTree(std::string(Trim(ReadFile(top_ / "resolved"))));
}

INSTANTIATE_TEST_SUITE_P(, Fixture, testing::ValuesIn(ListDirectory(Fixtures())));

}  // namespace
}  // namespace dsec
