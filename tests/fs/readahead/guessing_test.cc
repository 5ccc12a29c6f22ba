// The guesses that need no store: around a miss, and from an ELF file's own tables.
#include <gmock/gmock.h>

#include <random>

#include "base/files.h"
#include "fs/readahead/elf_loading.h"
#include "fs/readahead/read_around.h"

namespace dsec {
namespace {

TEST(ReadAround, GrowsWhereMissesAreDenseAndNotWhereTheyAreSparse) {
  ReadAround around;
  for (uint64_t offset = 8 * kMiB; offset < 500 * kMiB; offset += 16 * kMiB)
    EXPECT_EQ(around.OnMiss(offset, kGiB, kMiB, 32 * kMiB).size, kMiB);
  EXPECT_EQ(around.OnMiss(8 * kMiB, kGiB, kMiB, 32 * kMiB).size, 0) << "it is selected already";

  int misses = 0;
  for (uint64_t offset = 600 * kMiB; offset < 700 * kMiB; ++misses) {
    const ByteRange range = around.OnMiss(offset, kGiB, kMiB, 32 * kMiB);
    ASSERT_LE(range.size, 32 * kMiB);
    ASSERT_LT(offset - range.offset, range.size);
    offset = range.offset + range.size;
  }
  EXPECT_LT(misses, 20);
}

std::vector<std::string> NeededBy(const std::string& bytes, uint64_t& expected) {
  const auto check = [&](const ByteRange& range) {
    EXPECT_TRUE(range.size > 0 && range.offset < bytes.size() &&
                range.size <= bytes.size() - range.offset);
  };
  return PredictLoading({bytes.size(),
                         [&](const ByteRange& range) {
                           check(range);
                           return bytes.substr(range.offset, range.size);
                         },
                         [&](const ByteRange& range) {
                           check(range);
                           expected += range.size;
                         }});
}

TEST(ElfLoading, NamesWhatARealProgramNeeds) {
  uint64_t expected = 0;
  const std::string program = ReadFile("/bin/bash");
  EXPECT_THAT(NeededBy(program, expected),
              testing::AllOf(testing::Contains("libc.so.6"),
                             testing::Contains(testing::StartsWith("ld-linux"))));
  EXPECT_GT(expected, 0);
  EXPECT_LT(expected, program.size() / 2);
  EXPECT_THAT(NeededBy("#!/bin/sh\n", expected), testing::IsEmpty());
}

TEST(ElfLoading, StaysWithinAFileWhoseTablesAreNonsense) {
  const std::string program = ReadFile("/bin/true");
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  uint64_t expected = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string damaged =
        program.substr(0, round % 2 == 0 ? program.size() : random() % program.size() + 1);
    for (int i = 0; i < 40; ++i)
      damaged[random() % std::min<size_t>(damaged.size(), i % 2 == 0 ? 1024 : SIZE_MAX)] =
          static_cast<char>(random());
    NeededBy(damaged, expected);
  }
  EXPECT_GT(expected, 0);
}

}  // namespace
}  // namespace dsec
