// The short form of `dsec-bench soak`. It holds every figure to its target but those of time.
#include <nlohmann/json.hpp>

#include "tests/support/test_node.h"

namespace dsec {
namespace {

class Soak : public NodeTest, public testing::WithParamInterface<const char*> {};

TEST_P(Soak, MeetsItsTargets) {
  const auto report = nlohmann::json::parse(
      node_.MustRun({"dsec-bench", "soak", "--short", "--only", GetParam(), "--json"}));
  ASSERT_GE(report.at("figures").size(), 2);
  for (const auto& figure : report.at("figures")) {
    EXPECT_TRUE(figure.at("unit") == "seconds" || figure.at("met") == true) << figure;
  }
}

INSTANTIATE_TEST_SUITE_P(, Soak, testing::Values("kills", "cache", "mounts", "corruption"),
                         [](const auto& part) { return part.param; });

}  // namespace
}  // namespace dsec
