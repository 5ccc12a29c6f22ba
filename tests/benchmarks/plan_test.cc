#include "benchmarks/harness/plan.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "benchmarks/harness/measure.h"
#include "benchmarks/harness/session.h"

namespace dsec {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// Three trials with made-up times, and a figure for two pairs of them.
Plan ExamplePlan() {
  Plan plan;
  plan.trials = {{"py", "ours", [] { return Sample{.seconds = 3}; }},
                 {"py", "theirs", [] { return Sample{.seconds = 2}; }},
                 {"py", "peer", [] { return Sample{.seconds = 1}; }, {"no-such-program"}}};
  plan.figures = {{"cold.time", "", {"py/ours", "py/theirs"}, AtMost(1.4)},
                  {"colder.time", "", {"py/ours", "py/peer"}, AtMost(9)}};
  return plan;
}

TEST(SampleTest, TakesEachMedianByItself) {
  const Series series{{{.seconds = 9, .requests = 1, .details = {{"x", 5}}},
                       {.seconds = 1, .requests = 4, .details = {{"x", 7}}},
                       {.seconds = 2, .requests = 8, .details = {{"x", 6}}}}};
  EXPECT_EQ(series.Median().seconds, 2);
  EXPECT_EQ(series.Median().requests, 4);
  EXPECT_EQ(series.Median().details.at("x"), 6);
  EXPECT_EQ(series.Fastest(), 1);
  EXPECT_EQ(series.Slowest(), 9);
  EXPECT_EQ(Median({4, 1, 100, 2}), 3);
}

TEST(SampleTest, StepsAddTimeAndNeighboursAddMemory) {
  const Sample other{.seconds = 2, .written_bytes = 10, .memory_bytes = 5};
  Sample steps{.seconds = 1, .written_bytes = 1, .memory_bytes = 7};
  Sample neighbours = steps;
  steps.Then(other);
  neighbours.Beside(other);
  EXPECT_THAT((std::vector{steps.seconds, steps.written_bytes, steps.memory_bytes}),
              ElementsAre(3, 11, 7));
  EXPECT_THAT((std::vector{neighbours.seconds, neighbours.written_bytes, neighbours.memory_bytes}),
              ElementsAre(2, 11, 12));
}

TEST(SessionTest, CountsOverlappingRangesOnce) {
  EXPECT_EQ(DistinctBytes({{.path = "a", .offset = 5, .bytes = 10},
                           {.path = "b", .offset = 0, .bytes = 3},
                           {.path = "a", .offset = 0, .bytes = 10},
                           {.path = "a", .offset = 6, .bytes = 2},
                           {.path = "a", .offset = 20, .bytes = 1}}),
            19U);
}

TEST(PlanTest, RunsSidesInTurnAndSkipsMissingPeers) {
  Plan plan = ExamplePlan();
  Words order;
  plan.Run(2, [&](const Trial& trial) { order.push_back(trial.way); });
  EXPECT_THAT(order, ElementsAre("ours", "theirs", "ours", "theirs"));
  EXPECT_EQ(plan.figures[0].verdict.value, 1.5);
  EXPECT_FALSE(plan.figures[0].verdict.met());
  EXPECT_EQ(plan.figures[1].skipped, "no-such-program is not on PATH");
}

TEST(PlanTest, KeepsWhatAPatternNames) {
  Plan plan = ExamplePlan();
  EXPECT_THROW(plan.Keep({"cold", "col"}), Error);
  plan.Keep({"cold"});
  EXPECT_EQ(plan.figures.size(), 1U);
  EXPECT_EQ(plan.trials.size(), 2U);
  plan.Keep({"*/theirs"});
  EXPECT_TRUE(plan.figures.empty());
  ASSERT_EQ(plan.trials.size(), 1U);
  EXPECT_EQ(plan.trials[0].way, "theirs");
}

TEST(MeasureTest, AFailedRunIsNeverASample) {
  EXPECT_THAT([] { Measure({{"sh", "-c", "echo broken >&2; exit 3"}}); },
              ThrowsMessage<Error>(HasSubstr("exited with 3: broken")));
  EXPECT_THAT([] { Measure({.command = {"echo", "48"}, .expected_output = "49\n"}); },
              ThrowsMessage<Error>(HasSubstr("printed '48' in place of '49'")));
  EXPECT_THAT([] { Measure({{"/no/such/program"}}); },
              ThrowsMessage<Error>(HasSubstr("No such file")));
}

}  // namespace
}  // namespace dsec
