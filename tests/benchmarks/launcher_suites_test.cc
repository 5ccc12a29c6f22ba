// The short form of the benchmark's suites for the server, on a small image.
#include <nlohmann/json.hpp>

#include "tests/support/test_node.h"

namespace dsec {
namespace {

class LauncherSuites : public NodeTest {
 protected:
  void SetUp() override {
    SKIP_UNLESS_ROOT();
    SKIP_UNLESS_PROGRAM("busybox");
  }

  nlohmann::json Figures(const std::string& only) const {
    const Path tree = node_.scratch() / "tree";
    const Path tar = node_.scratch() / "image.tar";
    for (const char* name : {"bin", "dev", "proc", "sys", "tmp"}) MakeDirectories(tree / name);
    copy_file(*FindOnPath("busybox"), tree / "bin/true");
    node_.MustRun({"tar", "-C", tree, "-cf", tar, "."});
    return nlohmann::json::parse(node_.MustRun({"dsec-bench", "reference", "--tar", tar, "--short",
                                                "--runs", "1", "--only", only, "--json"}))
        .at("figures");
  }
};

TEST_F(LauncherSuites, CyclesLeakNothing) {
  const nlohmann::json figures = Figures("cycles");
  ASSERT_GE(figures.size(), 5);
  for (const auto& figure : figures) EXPECT_EQ(figure.at("met"), true) << figure;
}

TEST_F(LauncherSuites, StartsAndDensityAreMeasured) {
  SKIP_UNLESS_PROGRAM("bwrap");
  SKIP_UNLESS_PROGRAM("runc");
  const nlohmann::json figures = Figures("api.create,api.call,density.summed");
  ASSERT_EQ(figures.size(), 3);
  for (const auto& figure : figures) EXPECT_GT(figure.at("measured"), 0) << figure;
}

}  // namespace
}  // namespace dsec
