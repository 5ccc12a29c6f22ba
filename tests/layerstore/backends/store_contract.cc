#include "tests/layerstore/backends/store_contract.h"

#include <atomic>

#include "base/thread_pool.h"
#include "layerstore/backends/store_list.h"
#include "tests/support/errors.h"
#include "tests/support/random_tree.h"

namespace dsec {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

constexpr const char* kLarge = "a/large";

void ExpectOneCreatorToWin(ObjectStore& store, ObjectStore& other) {
  for (int round = 0; round < 5; ++round) {
    const std::string key = fmt::format("once/{}", round);
    std::atomic<int> winners = 0;
    std::atomic<size_t> winner = 0;
    ParallelFor(8, 8, [&](size_t i) {
      if (!(i % 2 == 0 ? store : other).Create(key, std::to_string(i))) return;
      ++winners;
      winner = i;
    });
    EXPECT_EQ(winners, 1);
    EXPECT_EQ(store.Get(key), std::to_string(winner));
    EXPECT_EQ(other.Get(key), std::to_string(winner));
  }
}

// Each check follows an earlier request whose result a cache could have kept.
void ExpectChangesToShow(ObjectStore& store, ObjectStore& other) {
  const std::string key = "new/folder/_v/Odd.name-1";
  EXPECT_EQ(other.GetIfExists(key), std::nullopt);
  store.Put(key, "first");
  EXPECT_EQ(other.Get(key), "first");
  store.Put(key, "second, longer");
  EXPECT_EQ(other.Get(key, {.revalidate = true}), "second, longer");
  EXPECT_FALSE(other.Create(key, "third"));
  EXPECT_EQ(other.Size(key), 14);
  store.Delete(key);
  store.Delete(key);
  EXPECT_EQ(other.Size(key), std::nullopt);
  EXPECT_THAT(other.List("new/"), ElementsAre());
  EXPECT_TRUE(store.Create(key, "fourth"));
  other.Delete(key);
  EXPECT_EQ(store.Size(key), std::nullopt);
}

void ExpectScansToBeWhole(ObjectStore& store) {
  store.Put("ab/sibling", "12345");
  EXPECT_THAT(store.List("a/"), UnorderedElementsAre(kLarge, "a/b/empty"));
  EXPECT_THAT(store.List("none/"), ElementsAre());
  EXPECT_EQ(store.List("", 2).size(), 2);
  std::vector<ObjectInfo> seen;
  store.Scan("ab/", [&](const ObjectInfo& object) {
    seen.push_back(object);
    return true;
  });
  ASSERT_EQ(seen.size(), 1);
  EXPECT_EQ(seen[0].size, 5);
  EXPECT_LT(std::abs(seen[0].written - UnixSeconds()), 600);
}

}  // namespace

void ExpectReadContract(ObjectStore& store, ObjectStore& writer) {
  const std::string large = RandomBytes(1, 2'600'000);
  writer.Put(kLarge, large);
  writer.Put("a/b/empty", "");
  const auto range = [&](uint64_t offset, uint64_t size) {
    return store.Get(kLarge, {.range = ByteRange{offset, size}});
  };
  EXPECT_TRUE(store.Get(kLarge) == large);
  EXPECT_EQ(store.Get("a/b/empty"), "");
  EXPECT_EQ(store.Size(kLarge), large.size());
  EXPECT_EQ(store.Size("a/b/empty"), 0);
  EXPECT_EQ(store.Size("a/missing"), std::nullopt);
  EXPECT_FAILS(kNotFound, "a/missing", store.Get("a/missing"));
  EXPECT_FAILS(kDamaged, "cut short", range(large.size() - 1, 2));
  EXPECT_FAILS(kDamaged, "cut short", range(large.size(), 1));
  EXPECT_FAILS(kUsage, "mine",
               store.Read(kLarge, {.range = ByteRange{0, large.size()}},
                          [](std::string_view) { Fail(ErrorKind::kUsage, "mine"); }));
  const ByteRange ranges[] = {{0, 1}, {1, 2'300'000}, {300'000, 7}, {large.size() - 1, 1}};
  ParallelFor(std::size(ranges), 4, [&](size_t i) {
    const auto [offset, size] = ranges[i];
    EXPECT_TRUE(range(offset, size) == large.substr(offset, size)) << offset;
  });
}

void ExpectContract(ObjectStore& store, ObjectStore& other) {
  EXPECT_FALSE(IsStore(other));
  ParallelFor(4, 4, [&](size_t i) { PrepareStore(i % 2 == 0 ? store : other); });
  EXPECT_THAT(store.List(""), ElementsAre("dsec-store"));
  ExpectReadContract(other, store);
  ExpectOneCreatorToWin(store, other);
  ExpectChangesToShow(store, other);
  ExpectScansToBeWhole(store);
}

}  // namespace dsec
