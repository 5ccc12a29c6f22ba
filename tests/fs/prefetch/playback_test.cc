#include "fs/prefetch/playback.h"

#include <gtest/gtest.h>

namespace dsec {
namespace {

constexpr uint32_t kStepBytes = 128 * kKiB;
constexpr uint64_t kTestLead = 8 * kMiB;

Playback OfOneLargeFile(size_t chunks) {
  std::vector<Playback::Step> steps;
  steps.reserve(chunks);
  for (size_t i = 0; i < chunks; ++i)
    steps.push_back({{{i * kStepBytes, kStepBytes}, i}, 0, i * kStepBytes, i + 1 == chunks});
  return {std::move(steps), {"file"}};
}

uint64_t AdvanceOnce(Playback& playback, uint64_t limit = kGiB) {
  uint64_t bytes = 0;
  for (const Playback::Segment* segment : playback.Advance(kTestLead, limit))
    bytes += segment->bytes;
  return bytes;
}

TEST(Playback, ATraceThatNobodyFollowsCostsOnlyItsLead) {
  Playback playback = OfOneLargeFile(8192);
  EXPECT_EQ(AdvanceOnce(playback), kTestLead);
  EXPECT_EQ(playback.OnRead(999'999).first, nullptr);
  EXPECT_EQ(AdvanceOnce(playback), 0);
}

TEST(Playback, StaysAheadOfAJobThatReadsOnlyTheProbesAndWithinItsLimit) {
  Playback playback = OfOneLargeFile(8192);
  constexpr uint64_t kLimit = 64 * kMiB;
  uint64_t fetched = AdvanceOnce(playback, kLimit);
  for (const Playback::Segment& segment : playback.segments()) {
    while (Playback::Segment* next = playback.ClaimToWarm()) next->warmed = true;
    ASSERT_TRUE(segment.warmed);
    const auto steps = playback.StepsOf(segment);
    ASSERT_EQ(std::ranges::count_if(steps, &Playback::Step::is_probe), 1);
    playback.OnRead(std::ranges::find_if(steps, &Playback::Step::is_probe)->chunk.index);
    fetched += AdvanceOnce(playback, kLimit);
    EXPECT_LE(fetched, playback.followed_bytes() + kLimit);
  }
  EXPECT_EQ(fetched, kGiB);
}

TEST(Playback, FollowsAJobThatSkipsAhead) {
  Playback playback = OfOneLargeFile(8192);
  AdvanceOnce(playback);
  playback.OnRead(4096);
  const std::vector<Playback::Segment*> due = playback.Advance(kTestLead, kGiB);
  ASSERT_FALSE(due.empty());
  EXPECT_EQ(due.front()->begin, 4096);
}

}  // namespace
}  // namespace dsec
