#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "benchmarks/stores/shaped_store.h"
#include "tests/support/test_node.h"

namespace dsec {
namespace {

using testing::HasSubstr;

class CompareTest : public NodeTest {
 protected:
  void SetUp() override {
    SKIP_UNLESS_ROOT();
    SKIP_UNLESS_PROGRAM("busybox");
    SKIP_UNLESS_PROGRAM("zstd");
    const Path tree = node_.scratch() / "tree";
    MakeDirectories(tree / "bin");
    MakeDirectories(tree / "project");
    copy_file(*FindOnPath("busybox"), tree / "bin/busybox");
    for (const char* name : {"sh", "id", "cat"})
      create_symlink(Path("busybox"), tree / "bin" / name);
    node_.MustRun({"mkdsec-layer", "build", "base/tiny:1", tree});
    node_.MustRun({"mkdsec-layer", "compose", "env/tiny:1", "base/tiny:1", "--env", "WORD=a b",
                   "--workdir", "/project"});
  }

  CommandResult Compare(std::vector<std::string> more) const {
    more.insert(more.begin(), {"dsec-bench", "compare", "env/tiny:1", "--work", work_, "--json"});
    return node_.Run(more);
  }

  std::map<Path, std::string> StoreContent() const {
    std::map<Path, std::string> content;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(node_.store())) {
      content[entry] = entry.is_regular_file() ? ReadFile(entry) : "";
    }
    return content;
  }

  Path work_ = node_.scratch() / "work, with: odd letters";
};

TEST_F(CompareTest, RunsEveryWayAfreshAndLeavesTheStoreAlone) {
  const auto before = StoreContent();
  const Path chart = node_.scratch() / "chart.svg";
  const CommandResult result =
      Compare({"--runs", "2", "--burst", "2", "--svg", chart, "--", "sh", "-ec",
               R"([ "$WORD" = "a b" ]; [ "$PWD" = /project ]; [ ! -e made ]; echo >made)"});
  ASSERT_EQ(result.status, 0) << result.err;

  const auto report = nlohmann::json::parse(result.out);
  std::map<std::string, bool> fetched;
  for (const auto& trial : report.at("trials")) {
    EXPECT_EQ(trial.at("runs").size(), 2U);
    for (const auto& run : trial.at("runs")) {
      fetched[trial.at("name")] = run.at("fetched_bytes") > 100'000;
    }
  }
  const std::map<std::string, bool> expected = {
      {"near x2/native", false}, {"near x2/cached", false}, {"near x2/profile", true},
      {"near x2/lazy", true},    {"near x2/tar.zst", true}, {"near x2/tar.gz", true}};
  EXPECT_EQ(fetched, expected);
  EXPECT_THAT(ReadFile(chart), HasSubstr("DSec lazy"));
  EXPECT_TRUE(StoreContent() == before);
  EXPECT_THAT(ListDirectory(work_), testing::IsEmpty());
}

TEST_F(CompareTest, ReadsAUrlDirectlyAndSaysSo) {
  const ShapedStore store(node_.store(), {});
  const CommandResult result = Compare({"--runs", "1", "--store", store.url(), "--", "id"});
  ASSERT_EQ(result.status, 0) << result.err;
  const auto report = nlohmann::json::parse(result.out);
  EXPECT_THAT(report.at("notes").dump(), HasSubstr("read the store directly"));
  const auto& lazy = report.at("trials").at(3);
  EXPECT_EQ(lazy.at("name"), "near/lazy");
  EXPECT_GT(lazy.at("median").at("fetched_bytes").get<int>(), 100'000);
}

TEST_F(CompareTest, AFailingCommandGivesNoReport) {
  const CommandResult result = Compare({"--", "sh", "-c", "exit 7"});
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err, HasSubstr("exited with 7"));
  EXPECT_THAT(ListDirectory(work_), testing::IsEmpty());
}

}  // namespace
}  // namespace dsec
