#include "benchmarks/harness/report.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace dsec {
namespace {

using testing::HasSubstr;
using testing::Not;

Trial Timed(const std::string& group, const std::string& way, double seconds) {
  return {.group = group, .way = way, .series = {{{.seconds = seconds}}}};
}

TEST(ChartTest, KeepsUsersTextAsText) {
  const std::string svg =
      DrawChart("<script>a && b</script> \x01\xff\xef\xbf\xbf", {Timed("<g1>", "lazy", 1)});
  EXPECT_THAT(svg, HasSubstr(R"(&#60;script&#62;a &#38;&#38; b&#60;/script&#62; \x01\xff)"));
  EXPECT_THAT(svg, Not(HasSubstr("<g1>")));
  EXPECT_THAT(svg, Not(HasSubstr("\xef\xbf\xbf")));
}

TEST(ChartTest, CutsALongTitleBetweenLetters) {
  std::string title = "x";
  while (title.size() < 5000) title += "\xe2\x82\xac";
  const std::string svg = DrawChart(title, {});
  EXPECT_TRUE(IsUtf8(svg));
  EXPECT_LT(svg.size(), 2000U);
}

TEST(ChartTest, DrawsAllPanelsToOneScale) {
  const std::string svg = DrawChart("", {Timed("a", "lazy", 1), Timed("b", "tar.gz", 4)});
  const auto width = [&](size_t rect) {
    return std::stod(svg.substr(svg.find("width", rect) + 7));
  };
  EXPECT_NEAR(width(svg.rfind("<rect")) / width(svg.find("<rect")), 4, 0.01);
}

TEST(ReportTest, ASkippedFigureIsNeitherMetNorMissed) {
  Report report;
  report.plan.trials = {Timed("py", "lazy", 2),
                        {.group = "py", .way = "peer", .skipped = "absent"}};
  report.plan.figures = {{.name = "slow", .verdict = {2, 1}},
                         {.name = "gain", .verdict = {2, 1, Unit::kRatio, true}},
                         {.name = "peer", .skipped = "absent"}};
  const Json json = ToJson(report);
  EXPECT_EQ(json["trials"][0]["median"]["seconds"], 2);
  EXPECT_EQ(json["trials"][1]["skipped"], "absent");
  EXPECT_EQ(json["figures"][0]["met"], false);
  EXPECT_EQ(json["figures"][1]["met"], true);
  EXPECT_FALSE(json["figures"][2].contains("met"));
}

}  // namespace
}  // namespace dsec
