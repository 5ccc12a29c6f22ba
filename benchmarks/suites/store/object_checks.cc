#include "benchmarks/suites/store/object_checks.h"

#include <atomic>
#include <random>

#include "base/error.h"
#include "base/thread_pool.h"
#include "benchmarks/harness/measure.h"

namespace dsec {
namespace {

constexpr size_t kRacingWriters = 8;
constexpr size_t kRaces = 5;
// S3 lists a thousand keys at a time.
constexpr size_t kListedKeys = 1010;
constexpr size_t kSampledReads = 40;
constexpr uint64_t kLargeRead = kMiB;

ByteRange RandomRange(std::mt19937_64& random, uint64_t object_size, uint64_t most) {
  const uint64_t offset = random() % object_size;
  return {offset, 1 + random() % std::min(most, object_size - offset)};
}

}  // namespace

std::string CheckCreateOnce(const std::string& location) {
  for (size_t race = 0; race < kRaces; ++race) {
    const std::string key = fmt::format("check/race-{}", race);
    std::atomic<size_t> winners = 0;
    std::atomic<size_t> winner = 0;
    ParallelFor(kRacingWriters, kRacingWriters, [&](size_t i) {
      if (!OpenStore(location)->Create(key, std::to_string(i))) return;
      ++winners;
      winner = i;
    });
    if (winners != 1) Fail("{} of the writers won", winners.load());
    if (OpenStore(location)->Get(key) != std::to_string(winner)) Fail("a loser's bytes were kept");
  }
  return "";
}

std::string CheckSecondReader(ObjectStore& writer, ObjectStore& reader) {
  const std::string key = "check/seen";
  // The reader looks before each change, so that its caches hold the old state.
  const auto expect = [&](const std::optional<std::string>& bytes, const char* change) {
    if (reader.GetIfExists(key, {.revalidate = true}) != bytes) Fail("it does not see {}", change);
    if (reader.IsWritable() && std::ranges::count(reader.List("check/"), key) != (bytes ? 1 : 0))
      Fail("its listing does not show {}", change);
  };
  expect(std::nullopt, "that an object is missing");
  writer.Put(key, "first");
  expect("first", "a new object");
  writer.Put(key, "second, and longer");
  expect("second, and longer", "that an object was replaced");
  writer.Delete(key);
  expect(std::nullopt, "that an object was deleted");
  return "";
}

std::string CheckListing(ObjectStore& store) {
  ParallelFor(kListedKeys, 4 * kObjectsAtOnce,
              [&](size_t i) { store.Put(fmt::format("check/a+b/{}", i), ""); });
  const size_t listed = store.List("check/a+b/").size();
  if (listed != kListedKeys) Fail("it shows {} of {} objects", listed, kListedKeys);
  return "";
}

std::string CheckRanges(ObjectStore& store, const std::string& key, std::string_view bytes) {
  std::mt19937_64 random(bytes.size());
  std::vector<ByteRange> ranges = {{0, 1}, {bytes.size() - 1, 1}};
  while (ranges.size() < kSampledReads)
    ranges.push_back(RandomRange(random, bytes.size(), kLargeRead));
  ParallelFor(ranges.size(), kObjectsAtOnce, [&](size_t i) {
    if (store.Get(key, {.range = ranges[i]}) != bytes.substr(ranges[i].offset, ranges[i].size))
      Fail("the {} bytes at {} are wrong", ranges[i].size, ranges[i].offset);
  });
  return "";
}

std::string MeasureLatency(ObjectStore& store, const std::string& key, uint64_t size) {
  std::mt19937_64 random(size + 1);
  const Sample sample = TimeEach(
      kSampledReads, {}, [&] { store.Get(key, {.range = RandomRange(random, size, 4 * kKiB)}); });
  return fmt::format("median {:.2f} ms, 90th percentile {:.2f} ms", sample.seconds * 1e3,
                     sample.details.at("p90_seconds") * 1e3);
}

std::string MeasureBandwidth(ObjectStore& store, const std::string& key, uint64_t size) {
  const Clock::time_point start = Clock::now();
  ParallelFor((size + kLargeRead - 1) / kLargeRead, kObjectsAtOnce, [&](size_t i) {
    store.Read(key,
               {.range = ByteRange{i * kLargeRead, std::min(kLargeRead, size - i * kLargeRead)}},
               [](std::string_view) {});
  });
  return FormatSize(static_cast<uint64_t>(static_cast<double>(size) / SecondsSince(start))) + "/s";
}

}  // namespace dsec
