#include "fs/readahead/related_files.h"

#include <algorithm>

namespace dsec {
namespace {

// One miss looks at no more files than this.
constexpr size_t kMostFilesCompared = 131072;
// After this many misses below a directory, a part of it is fetched even if the whole is too large.
constexpr uint64_t kMissesToTakePart = 4;
// A file costs this much beyond its bytes, since it may need a request of its own.
constexpr uint64_t kCostOfFile = 2048;

std::string_view EndingOf(std::string_view name) {
  return name.substr(std::min(name.rfind('.'), name.size()));
}

// Packages ship their tests, which their users do not import.
bool IsInTests(const FileMap& map, uint32_t directory, uint32_t below) {
  for (; directory > below; directory = map.directories()[directory].parent) {
    const std::string_view name = map.directories()[directory].name;
    if (name == "tests" || name == "test") return true;
  }
  return false;
}

}  // namespace

std::vector<const FileMap::File*> RelatedFiles::OnMiss(const FileMap::File& missed, uint64_t unit,
                                                       uint64_t limit) {
  const std::string_view ending = EndingOf(missed.name);
  // Programs that share a directory have little else in common.
  if (ending.empty() && missed.is_program) return {};
  const auto own = &missed - map_.files().data();
  if (selected_[own]) return {};
  selected_[own] = true;
  std::vector<const FileMap::File*> chosen;
  if (missed.name != ending)
    Widen(missed, missed.name, /*is_name=*/true, unit / 8, limit / 2, chosen);
  Widen(missed, ending, /*is_name=*/false, unit, limit, chosen);
  return chosen;
}

void RelatedFiles::Widen(const FileMap::File& missed, std::string_view key, bool is_name,
                         uint64_t unit, uint64_t limit, std::vector<const FileMap::File*>& chosen) {
  const std::vector<FileMap::File>& files = map_.files();
  for (uint32_t at = missed.directory; at != 0; at = map_.directories()[at].parent)
    ++misses_[{at, key}];
  // One miss of a name says nothing about the other files of that name.
  if (++misses_[{0, key}] == 1 && is_name) return;

  const auto own = static_cast<uint32_t>(&missed - files.data());
  const size_t first = chosen.size();
  uint64_t cost = 0;
  uint64_t misses_below = 0;
  uint32_t begin = own;
  uint32_t end = own + 1;
  // Goes up one directory at a time, for as long as all of the directory's files fit the budget.
  for (uint32_t at = missed.directory;; at = map_.directories()[at].parent) {
    const FileMap::Directory& directory = map_.directories()[at];
    const uint64_t misses = misses_[{at, key}];
    const uint64_t budget = std::min(limit, unit * misses);
    const size_t before = chosen.size();
    while ((begin > directory.begin || end < directory.end) && cost <= budget &&
           end - begin < kMostFilesCompared) {
      const bool forwards =
          end < directory.end && (begin == directory.begin || end - own <= own - begin);
      const FileMap::File& file = files[forwards ? end++ : --begin];
      const bool matches = is_name
                               ? file.name == key
                               : EndingOf(file.name) == key && !(key.empty() && file.is_program);
      if (!matches || selected_[&file - files.data()] || file.size > unit ||
          IsInTests(map_, file.directory, at))
        continue;
      chosen.push_back(&file);
      cost += file.size + kCostOfFile;
    }
    const bool is_whole = begin == directory.begin && end == directory.end && cost <= budget;
    // A part is worth fetching only if the misses are spread over the directory.
    const bool takes_part =
        at == missed.directory || (misses >= kMissesToTakePart && misses > 2 * misses_below);
    if (!is_whole && !takes_part) chosen.resize(before);
    if (!is_whole || at == 0) break;
    misses_below = misses;
  }
  for (size_t i = first; i < chosen.size(); ++i) selected_[chosen[i] - files.data()] = true;
}

}  // namespace dsec
