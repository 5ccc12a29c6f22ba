#include "launcher/fleet/placer/placer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>

namespace dsec {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::ThrowsMessage;

Placer::Traits Usual(bool is_cloud = false) { return {is_cloud, true, {"container"}, {100, kGiB}}; }

Placer::Demand Plain(std::vector<uint32_t> layers = {}) {
  return {"container", {1, 0}, std::move(layers)};
}

class PlacerTest : public testing::Test {
 protected:
  void Add(const std::string& name, uint64_t sandboxes, Placer::Traits traits = Usual()) {
    placer_.SetTraits(name, std::move(traits));
    placer_.NoteLoad(name, 1, {sandboxes, 0});
  }
  // They all stay in flight.
  std::map<std::string, int> Place(int count, const Placer::Demand& demand = Plain()) {
    std::map<std::string, int> counts;
    for (int i = 0; i < count; ++i) {
      std::optional<Placer::Pick> pick = placer_.Choose(demand);
      ++counts[pick ? pick->node : "nowhere"];
      if (pick) in_flight_.push_back(std::move(*pick));
    }
    return counts;
  }

  Placer placer_{{}, 1};
  std::vector<Placer::Pick> in_flight_;
};

TEST_F(PlacerTest, PassesOverNodesThatCannotTakeIt) {
  Add("unhealthy", 0, {false, false, {"container"}, {100, kGiB}});
  Add("other-backend", 0, {false, true, {"vm"}, {100, kGiB}});
  Add("full", 100);
  Add("fit", 97);
  EXPECT_THAT(Place(5), ElementsAre(Pair("fit", 3), Pair("nowhere", 2)));
  in_flight_.clear();
  EXPECT_THAT(Place(1), ElementsAre(Pair("fit", 1)));
}

TEST_F(PlacerTest, TakesTheLessLoadedOfTwoAtRandom) {
  Add("a", 0);
  Add("b", 10);
  Add("c", 20);
  std::map<std::string, int> counts;
  for (int i = 0; i < 900; ++i) ++counts[placer_.Choose(Plain())->node];
  EXPECT_NEAR(counts["a"], 600, 50);
  EXPECT_NEAR(counts["b"], 300, 50);
  EXPECT_EQ(counts["c"], 0);
}

TEST_F(PlacerTest, CountsItsOwnPlacementsInFlight) {
  Add("a", 0);
  Add("b", 20);
  EXPECT_THAT(Place(60), ElementsAre(Pair("a", 40), Pair("b", 20)));
}

TEST_F(PlacerTest, MemoryCountsWhenItIsScarcer) {
  Add("few-but-large", 0);
  Add("many", 50);
  placer_.NoteLoad("few-but-large", 2, {1, kGiB * 3 / 4});
  placer_.NoteLoad("few-but-large", 1, {});  // Older.
  EXPECT_THAT(Place(10), ElementsAre(Pair("many", 10)));
}

TEST_F(PlacerTest, ARefusalLeadsToAnotherNodeAndThenToNone) {
  Add("a", 0);
  Add("b", 50);
  Placer::Demand demand = Plain();
  std::vector<std::string> asked;
  while (const auto pick = placer_.Choose(demand)) {
    asked.push_back(pick->node);
    demand.NoteRefusal(*pick);
  }
  EXPECT_THAT(asked, ElementsAre("a", "b"));
}

TEST_F(PlacerTest, PrefersTheNodeWithMostOfTheLayersUpToACeiling) {
  for (const char* name : {"a", "b", "c", "d"}) Add(name, 50);
  placer_.SetLayers("b", {1});
  placer_.SetLayers("c", {2, 1});
  EXPECT_THAT(Place(4, Plain({1, 2})), ElementsAre(Pair("c", 4)));
  EXPECT_TRUE(in_flight_.back().ceiling);
  Place(84, Plain({1, 2}));
  // The mean is 72, and the ceiling 3% and two above that.
  for (const char* name : {"a", "b", "c", "d"}) {
    EXPECT_LE(50 + std::ranges::count(in_flight_, name, &Placer::Pick::node), 77) << name;
  }
}

TEST_F(PlacerTest, ATasksSandboxesGoTogetherBeforeAnyNodeHasPublished) {
  for (const char* name : {"a", "b", "c", "d"}) Add(name, 0);
  EXPECT_EQ(Place(3, Plain({7})).size(), 1);
}

TEST_F(PlacerTest, TheCloudTakesWhatPassesTheThreshold) {
  Add("a", 78);
  Add("b", 79);
  Add("sky", 0, Usual(/*is_cloud=*/true));
  EXPECT_EQ(Place(3).count("sky"), 0);
  EXPECT_THAT(Place(5), ElementsAre(Pair("sky", 5)));
  Placer::Demand unsynced = Plain();
  unsynced.may_be_cloud = false;
  EXPECT_EQ(Place(41, unsynced)["nowhere"], 1);
}

TEST_F(PlacerTest, WhatNoNodeCouldEverTakeIsAnError) {
  Add("a", 0);
  const auto choosing = [this](const Placer::Demand& demand) {
    return [=, this] { placer_.Choose(demand); };
  };
  EXPECT_THAT(choosing({"vm", {1, 0}}), ThrowsMessage<Error>(HasSubstr("the backend 'vm'")));
  EXPECT_THAT(choosing({"container", {1, 2 * kGiB}}),
              ThrowsMessage<Error>(HasSubstr("at most 1.0 GiB")));
}

}  // namespace
}  // namespace dsec
