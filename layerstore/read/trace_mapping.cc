#include "layerstore/read/trace_mapping.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/error.h"

namespace dsec {
namespace {

// The content of a changed file may have shifted, so a changed file of up to this size is fetched
// whole.
constexpr uint64_t kSmallFile = 512 * kKiB;
// Each file of a common name, such as __init__.py, is compared with this many candidates at most.
constexpr size_t kMaxNamesakes = 4096;

struct Match {
  std::optional<ErofsReader::InodeNumber> inode;
  // Whether `inode` has the recorded size.
  bool same_size = false;
  std::string path;
};

std::string_view NameOf(std::string_view path) { return path.substr(path.rfind('/') + 1); }

size_t CommonEnd(std::string_view a, std::string_view b) {
  return std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
}

// Finds the files that have moved, in one walk of the tree. Among files of the same name, the best
// match has the longest common path suffix. An equal size breaks ties.
void FindMoved(const Trace& trace, const ErofsReader& image, std::vector<Match>& matches) {
  std::unordered_map<std::string_view, std::vector<size_t>> by_name;
  for (size_t i = 0; i < matches.size(); ++i) {
    if (matches[i].inode) continue;
    by_name[NameOf(trace.files[i].path)].push_back(i);
  }
  if (by_name.empty()) return;

  std::vector<std::pair<size_t, bool>> best(matches.size());
  std::unordered_map<std::string_view, size_t> compared;
  image.Walk([&](const std::string& path, const ErofsReader::Entry& entry) {
    const auto namesakes = by_name.find(entry.name);
    if (namesakes == by_name.end() || ++compared[entry.name] > kMaxNamesakes) return;
    if (!S_ISREG(image.ModeOf(entry.inode))) return;
    const uint64_t size = image.SizeOf(entry.inode);
    for (const size_t i : namesakes->second) {
      const std::pair score(CommonEnd(path, trace.files[i].path), size == trace.files[i].size);
      if (score <= best[i]) continue;
      best[i] = score;
      matches[i] = {entry.inode, score.second, path};
    }
  });
}

}  // namespace

MappedTrace MapTrace(const Trace& trace, const ErofsReader& image) {
  std::vector<Match> matches(trace.files.size());
  for (size_t i = 0; i < matches.size(); ++i) {
    // The path will be opened below the layer's mount, which an absolute one would leave.
    if (trace.files[i].path.starts_with('/')) continue;
    const auto inode = image.FindPath(trace.files[i].path);
    if (inode && S_ISREG(image.ModeOf(*inode))) {
      matches[i] = {inode, image.SizeOf(*inode) == trace.files[i].size, trace.files[i].path};
    }
  }
  FindMoved(trace, image, matches);

  MappedTrace mapped;
  std::vector<std::optional<std::vector<ErofsReader::Extent>>> extents(matches.size());
  for (size_t i = 0; i < trace.reads.size(); ++i) {
    const Trace::Read& read = trace.reads[i];
    const Match& match = matches[read.file];
    if (!match.inode) continue;
    const uint64_t size = image.SizeOf(*match.inode);
    const bool whole = !match.same_size && size <= kSmallFile;
    if (!extents[read.file]) {
      extents[read.file] = image.ExtentsOf(*match.inode);
    } else if (whole) {
      continue;
    }
    // A read of the file's end maps to the new end, because loaders and archive readers seek there.
    const bool was_end = read.offset + read.chunk.size == trace.files[read.file].size;
    const uint64_t begin = whole     ? 0
                           : was_end ? size - std::min<uint64_t>(size, read.chunk.size)
                                     : read.offset;
    const uint64_t end = whole ? size : begin + read.chunk.size;
    for (const ErofsReader::Extent& extent : *extents[read.file]) {
      const uint64_t from = std::max(begin, extent.file_offset);
      const uint64_t to = std::min(end, extent.file_offset + extent.size);
      if (from >= to) continue;
      mapped.ranges.push_back({extent.device_offset + from - extent.file_offset, to - from});
      mapped.places.push_back({read.file, from, to == size, i});
    }
  }
  for (Match& match : matches) mapped.paths.push_back(std::move(match.path));
  return mapped;
}

Trace TraceOf(const std::vector<Chunk>& chunks, const ErofsReader& image) {
  Trace trace;
  // Maps a device offset to the index of a read whose file is not known yet.
  std::map<uint64_t, size_t> unplaced;
  for (const Chunk& chunk : chunks) {
    unplaced[chunk.offset] = trace.reads.size();
    trace.reads.push_back({.chunk = {chunk.digest, chunk.size}});
  }
  image.Walk([&](const std::string& path, const ErofsReader::Entry& entry) {
    const auto file = static_cast<uint32_t>(trace.files.size());
    for (const ErofsReader::Extent& extent : image.ExtentsOf(entry.inode)) {
      for (auto next = unplaced.lower_bound(extent.device_offset);
           next != unplaced.end() && next->first < extent.device_offset + extent.size;
           next = unplaced.erase(next)) {
        if (trace.files.size() == file) trace.files.push_back({path, image.SizeOf(entry.inode)});
        trace.reads[next->second].file = file;
        trace.reads[next->second].offset = extent.file_offset + next->first - extent.device_offset;
      }
    }
  });
  if (!unplaced.empty()) Fail(ErrorKind::kDamaged, "the layer has a chunk that is in no file");
  return trace;
}

}  // namespace dsec
