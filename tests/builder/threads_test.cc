#include <gtest/gtest.h>

#include <barrier>

#include "base/error.h"
#include "base/thread_pool.h"
#include "base/units.h"
#include "tests/builder/test_store.h"
#include "tests/support/random_tree.h"

namespace dsec {
namespace {

TEST(BuildThreads, TheirNumberChangesNothing) {
  // Enough data for several packs, and for more batches than can be in flight at once.
  const std::string large = RandomBytes(1, 26 * kMiB);
  const std::string tar = Tar({TarFile("a", RandomText(2, kMiB)), TarFile("b", large)});
  const TestStore one;
  const TestStore many;
  EXPECT_EQ(one.Build("base/a", tar, {.threads = 1}), many.Build("base/a", tar, {.threads = 7}));
  const StoredTree tree = many.Load("base/a");
  EXPECT_EQ(tree.layer(0).locations().packs.size(), 2);
  EXPECT_TRUE(tree.layer(0).locations().chunks == one.Load("base/a").layer(0).locations().chunks);
  EXPECT_TRUE(ContentOf(tree, *tree.merged().FindPath("b", false)) == large);
}

// Builds base/a:1 from each content at once, and returns those that succeeded.
std::vector<std::string> Race(const TestStore& store, const std::vector<std::string>& contents) {
  std::barrier start(static_cast<long>(contents.size()));
  std::vector<std::string> winners(contents.size());
  ParallelFor(contents.size(), contents.size(), [&](size_t i) {
    start.arrive_and_wait();
    if (BestEffort([&] { store.Build("base/a:1", Tar({TarFile("f", contents[i])})); })) {
      winners[i] = contents[i];
    }
  });
  std::erase(winners, "");
  return winners;
}

TEST(RacingWriters, OneOfThoseThatDifferWins) {
  const TestStore store;
  const std::vector<std::string> winners = Race(store, {"1", "2", "3", "4"});
  ASSERT_EQ(winners.size(), 1);
  EXPECT_EQ(store.Show("base/a:1"), "f=" + winners[0]);
}

TEST(RacingWriters, AllThatAgreeWin) {
  const TestStore store;
  EXPECT_EQ(Race(store, {"1", "1", "1", "1"}).size(), 4);
  EXPECT_EQ(store.Show("base/a:1"), "f=1");
}

}  // namespace
}  // namespace dsec
