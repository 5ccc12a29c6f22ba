#include "fs/layer/page_warmer.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <unordered_set>

#include "fs/layer/child_process.h"

namespace dsec {
namespace {

// Each step starts a child process, so steps are large.
constexpr uint64_t kStep = 2 * kMiB;
// Pages are requested this far ahead of the chunks that have arrived. Otherwise the job could
// overtake the warming and start the kernel's own read-ahead, which reads data outside the profile.
// A larger lead would fetch the whole profile at once, in no order.
constexpr uint64_t kLead = 6 * kMiB;
// The kernel silently limits each posix_fadvise() call to its read-ahead size.
constexpr uint64_t kLargestAdvice = 128 * kKiB;
// Pages beyond this limit would stay unread for long, and would only evict other pages.
constexpr uint64_t kMostWarmed = 256 * kMiB;

struct Advice {
  const std::string* path;
  uint64_t begin;
  uint64_t end;
};

// Returns false if none of the files can be opened, which means that the layer has been unmounted.
bool Advise(const Path& directory, const std::vector<Advice>& step) {
  bool mounted = false;
  RunInChildProcess([&] {
    const int root = open(directory.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
    mounted = step.empty();
    for (const Advice& advice : step) {
      // The metadata says that this is a regular file, with no link on the way.
      const int file = openat(root, advice.path->c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
      if (file < 0) continue;
      mounted = true;
      for (uint64_t at = advice.begin - advice.begin % erofs::kBlockSize; at < advice.end;
           at += kLargestAdvice) {
        posix_fadvise(file, static_cast<off_t>(at),
                      static_cast<off_t>(std::min(kLargestAdvice, advice.end - at)),
                      POSIX_FADV_WILLNEED);
      }
      close(file);
    }
  });
  return mounted;
}

void AwaitArrival(const Layer& layer, const ByteRange& range) {
  std::vector<IndexedChunk> chunks = layer.AwaitChunksIn({range});
  std::erase_if(chunks,
                [&](const Chunk& chunk) { return layer.context().cache.Contains(chunk.digest); });
  layer.AwaitContent(chunks, [](size_t, const ChunkPtr&) {});
}

}  // namespace

void WarmPages(const Layer& layer, const MappedTrace& trace,
               const std::function<LayerMount()>& mount) {
  uint64_t asked = 0;
  uint64_t arrived = 0;
  size_t next_to_arrive = 0;
  // The device offsets at which the ranges so far begin or end.
  std::unordered_set<uint64_t> borders;
  for (size_t next = 0; next < trace.ranges.size() && asked < kMostWarmed;) {
    const size_t before = next_to_arrive;
    while (arrived + kLead < asked + kStep) arrived += trace.ranges[next_to_arrive++].size;
    if (next_to_arrive > before) AwaitArrival(layer, trace.ranges[next_to_arrive - 1]);

    const LayerMount target = mount();
    const std::string flat_name = target.path.filename();
    std::vector<Advice> step;
    for (const uint64_t goal = asked + kStep; next < trace.ranges.size() && asked < goal; ++next) {
      const auto [start, size] = trace.ranges[next];
      const MappedTrace::Place& place = trace.places[next];
      asked += size;
      // A page that spans two chunks is requested only with the second of them to appear, since the
      // trace may not include both.
      Advice advice{&trace.paths[place.file], place.offset, place.offset + size};
      if (target.flat) advice = {&flat_name, start, start + size};
      if (borders.insert(start).second) advice.begin = RoundUp(advice.begin, erofs::kBlockSize);
      if (borders.insert(start + size).second && !place.to_end)
        advice.end -= advice.end % erofs::kBlockSize;
      if (advice.begin >= advice.end) continue;
      if (!step.empty() && step.back().path == advice.path && advice.begin >= step.back().begin &&
          advice.begin < step.back().end + erofs::kBlockSize) {
        step.back().end = std::max(step.back().end, advice.end);
      } else {
        step.push_back(advice);
      }
    }
    if (target.path.empty()) continue;
    if (!Advise(target.flat ? target.path.parent_path() : target.path, step)) return;
  }
}

}  // namespace dsec
