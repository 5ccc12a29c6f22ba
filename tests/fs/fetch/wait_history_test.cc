#include "fs/fetch/wait_history.h"

#include <gtest/gtest.h>
#include "fs/fetch/store_health.h"

namespace dsec {
namespace {

WaitHistory::Time At(int64_t milliseconds) { return WaitHistory::Time(Duration(milliseconds)); }

TEST(WaitHistory, CountsOverlappingWaitsOnceAndThoseThatGoOn) {
  WaitHistory history;
  history.Begin(At(100));
  history.Begin(At(150));
  history.End(At(200));
  history.End(At(300));
  history.Begin(At(1000));
  EXPECT_EQ(history.WaitedSince(At(0), At(1050)), Duration(250));
  EXPECT_EQ(history.WaitedSince(At(250), At(1050)), Duration(100));
  EXPECT_EQ(history.WaitedSince(At(1040), At(1050)), Duration(10));
}

TEST(StoreHealth, BlamesSlowAndFailedRequestsButNotManyPromptOnes) {
  const auto troubled = [](int64_t every, int64_t takes, bool failed) {
    StoreHealth health;
    for (int64_t now = 0; now < 10'000; now += every) {
      health.NoteRequest(At(now));
      health.NoteAnswer(At(now), At(now + takes), failed);
    }
    return health.TroubledSince(At(0), At(60'000)).count();
  };
  EXPECT_EQ(troubled(100, 100, false), 0);
  EXPECT_EQ(troubled(1000, 500, false), 5000);
  EXPECT_EQ(troubled(1000, 1, true), 11'001);

  StoreHealth hanging;
  hanging.NoteRequest(At(100));
  EXPECT_EQ(hanging.TroubledSince(At(0), At(200)).count(), 0);
  EXPECT_EQ(hanging.TroubledSince(At(500), At(900)).count(), 400);
}

TEST(WaitHistory, NeverKnowsTooLittleOfALongPast) {
  WaitHistory history;
  constexpr int64_t kWaits = 100'000;
  for (int64_t i = 0; i < kWaits; ++i) {
    history.Begin(At(10 * i));
    history.End(At(10 * i + 1));
  }
  const auto since = [&](int64_t wait) {
    return history.WaitedSince(At(10 * wait), At(10 * kWaits));
  };
  EXPECT_EQ(since(0), Duration(kWaits));
  EXPECT_GE(since(kWaits / 2), Duration(kWaits / 2));
  EXPECT_EQ(since(kWaits - 100), Duration(100));
}

}  // namespace
}  // namespace dsec
