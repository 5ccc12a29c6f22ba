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

TEST_F(LauncherSuites, AFleetTakesABurstAndReportsALoss) {
  const Path unpacked = ProgramPath("../servers/etcd-server/usr/bin");
  setenv("PATH", (std::getenv("PATH") + (":" + unpacked.native())).c_str(), 1);
  SKIP_UNLESS_PROGRAM("etcd");
  const nlohmann::json figures = Figures("fleet.failed,fleet.lost");
  EXPECT_EQ(figures.at(0).at("measured"), 0) << figures;
  EXPECT_GT(figures.at(1).at("measured"), 0) << figures;
}

TEST_F(LauncherSuites, TheSimulatedFleetStaysEvenAndAffinitySavesBytes) {
  const nlohmann::json figures = Figures("simulated.failed,simulated.saved,*fullest-plain");
  ASSERT_EQ(figures.size(), 3);
  EXPECT_LT(figures[0].at("measured"), 0.15) << figures;
  EXPECT_EQ(figures[1].at("measured"), 0) << figures;
  EXPECT_GT(figures[2].at("measured"), 0.1) << figures;
}

}  // namespace
}  // namespace dsec
