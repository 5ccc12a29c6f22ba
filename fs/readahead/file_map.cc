#include "fs/readahead/file_map.h"

#include <sys/stat.h>

#include <algorithm>
#include <unordered_set>

namespace dsec {
namespace {

constexpr auto kDeviceOffset = [](const auto& entry) { return entry.first.device_offset; };
constexpr int kMaxLinksFollowed = 6;
constexpr size_t kMaxNamesakesCompared = 64;

}  // namespace

FileMap::FileMap(const ErofsReader& image) : image_(image), directories_(1) {
  // The directories that the walk is in, each with the length of its entries' common prefix.
  std::vector<std::pair<uint32_t, size_t>> open = {{0, 0}};
  const auto leave_until = [&](size_t prefix) {
    for (; open.back().second > prefix; open.pop_back())
      directories_[open.back().first].end = static_cast<uint32_t>(files_.size());
  };
  std::unordered_set<ErofsReader::InodeNumber> linked;
  image.Walk([&](const std::string& path, const ErofsReader::Entry& entry) {
    leave_until(path.size() - entry.name.size());
    const uint32_t parent = open.back().first;
    const auto number = static_cast<uint32_t>(files_.size());
    if (entry.is_directory) {
      open.emplace_back(directories_.size(), path.size() + 1);
      directories_.push_back({entry.name, parent, number});
      return;
    }
    const uint32_t mode = image.ModeOf(entry.inode);
    // Further names of a file would repeat its extents, without any bound.
    if (S_ISREG(mode) && image.LinksOf(entry.inode) > 1 && !linked.insert(entry.inode).second)
      return;
    const std::vector<ErofsReader::Extent> extents = image.ExtentsOf(entry.inode);
    const bool has_data = !extents.empty();
    if (has_data)
      files_.push_back(
          {entry.name, entry.inode, parent, (mode & 0111) != 0, image.SizeOf(entry.inode)});
    for (const ErofsReader::Extent& extent : extents) by_offset_.emplace_back(extent, number);
    if ((has_data || S_ISLNK(mode)) &&
        (entry.name.find(".so") != std::string_view::npos ||
         directories_[parent].name.ends_with("bin") || directories_[parent].name == "alternatives"))
      runnables_.emplace(entry.name, Runnable{entry.inode, parent,
                                              has_data ? std::optional(number) : std::nullopt});
  });
  leave_until(0);
  directories_[0].end = static_cast<uint32_t>(files_.size());

  std::ranges::stable_sort(by_offset_, {}, kDeviceOffset);
}

std::pair<const FileMap::File*, uint64_t> FileMap::At(uint64_t device_offset) const {
  const auto after = std::ranges::upper_bound(by_offset_, device_offset, {}, kDeviceOffset);
  if (after == by_offset_.begin()) return {};
  const auto& [extent, file] = *(after - 1);
  const uint64_t within = device_offset - extent.device_offset;
  return {within < extent.size ? &files_[file] : nullptr, extent.file_offset + within};
}

std::vector<ErofsReader::Extent> FileMap::ExtentsIn(const File& file,
                                                    const ByteRange& range) const {
  std::vector<ErofsReader::Extent> parts;
  for (const ErofsReader::Extent& extent : image_.ExtentsOf(file.inode)) {
    const uint64_t from = std::max(range.offset, extent.file_offset);
    const uint64_t to = std::min(range.offset + range.size, extent.file_offset + extent.size);
    if (from < to)
      parts.push_back({from, extent.device_offset + from - extent.file_offset, to - from});
  }
  return parts;
}

size_t FileMap::StepsUp(uint32_t from, uint32_t to) const {
  // A directory's number is higher than those of all the directories above it.
  size_t steps = 0;
  while (from != to) {
    steps += from > to ? 1 : 0;
    uint32_t& deeper = from > to ? from : to;
    deeper = directories_[deeper].parent;
  }
  return steps;
}

const FileMap::File* FileMap::RunnableNamed(std::string name, uint32_t near) const {
  // Only the last part of a link's target is used, so a link may seem to lead to itself.
  std::vector<const Runnable*> followed;
  for (int links = 0; links <= kMaxLinksFollowed; ++links) {
    const Runnable* best = nullptr;
    auto [next, end] = runnables_.equal_range(name);
    for (size_t seen = 0; next != end && seen < kMaxNamesakesCompared; ++next, ++seen) {
      if (std::ranges::count(followed, &next->second) > 0) continue;
      if (best == nullptr || StepsUp(near, next->second.directory) < StepsUp(near, best->directory))
        best = &next->second;
    }
    if (best == nullptr) break;
    if (best->file) return &files_[*best->file];
    const std::string target = image_.TargetOf(best->inode);
    name = target.substr(target.rfind('/') + 1);
    near = best->directory;
    followed.push_back(best);
  }
  return nullptr;
}

std::string FileMap::PathOf(const File& file) const {
  std::string path(file.name);
  for (uint32_t at = file.directory; at != 0; at = directories_[at].parent)
    path.insert(0, std::string(directories_[at].name) + '/');
  return path;
}

}  // namespace dsec
