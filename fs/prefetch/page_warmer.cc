#include "fs/prefetch/page_warmer.h"

#include <fcntl.h>
#include <unistd.h>

#include "fs/layer/child_process.h"
#include "layerstore/format/erofs_format.h"

namespace dsec {
namespace {

// The kernel silently limits each posix_fadvise() call to the device's largest request, or else to
// its read-ahead size. So each call asks for all that is left, and counts on getting only this
// much.
constexpr uint64_t kAssuredAdvice = 128 * kKiB;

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
           at += kAssuredAdvice) {
        posix_fadvise(file, static_cast<off_t>(at), static_cast<off_t>(advice.end - at),
                      POSIX_FADV_WILLNEED);
      }
      close(file);
    }
  });
  return mounted;
}

}  // namespace

bool PageWarmer::Warm(const LayerMount& mount, const std::vector<Playback::Step>& steps,
                      const std::vector<std::string>& paths) {
  const std::string flat_name = mount.path.filename();
  std::vector<Advice> joined;
  std::unique_lock lock(mutex_);
  for (const Playback::Step& step : steps) {
    const Chunk& chunk = step.chunk;
    Advice advice{&paths[step.file], step.file_offset, step.file_offset + chunk.size};
    if (mount.flat) advice = {&flat_name, chunk.offset, chunk.end()};
    // A page that spans two chunks is requested only with the second of them to appear, since the
    // trace may not include both.
    if (borders_.insert(chunk.offset).second)
      advice.begin = RoundUp(advice.begin, erofs::kBlockSize);
    if (borders_.insert(chunk.end()).second && !step.ends_file)
      advice.end -= advice.end % erofs::kBlockSize;
    if (advice.begin >= advice.end) continue;
    if (!joined.empty() && joined.back().path == advice.path &&
        advice.begin >= joined.back().begin &&
        advice.begin < joined.back().end + erofs::kBlockSize) {
      joined.back().end = std::max(joined.back().end, advice.end);
    } else {
      joined.push_back(advice);
    }
  }
  lock.unlock();
  return Advise(mount.flat ? mount.path.parent_path() : mount.path, joined);
}

}  // namespace dsec
