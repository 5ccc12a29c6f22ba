#include "launcher/runtime/use_counts.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "base/units.h"

namespace dsec {
namespace {

constexpr Duration kSaveInterval = std::chrono::seconds(10);
constexpr size_t kMaxEnvironments = 100'000;
constexpr size_t kMaxRecentLayers = 2048;

// Removes the quarter of the entries that have the lowest values.
void DropLowestQuarter(auto& table) {
  std::vector<decltype(table.begin())> entries;
  for (auto entry = table.begin(); entry != table.end(); ++entry) entries.push_back(entry);
  std::ranges::sort(entries, {}, [](auto entry) { return entry->second; });
  for (const auto entry : entries | std::views::take(entries.size() / 4)) table.erase(entry);
}

}  // namespace

uint32_t LayerHash(const LayerRef& layer) {
  const std::string text = layer.digest().value_or(Digest()).ToString();
  return static_cast<uint32_t>(std::stoul(text.substr(text.size() - 8), nullptr, 16));
}

UseCounts::UseCounts(Path file) : file_(std::move(file)) {
  const std::string text = ReadFileIfExists(file_).value_or("");
  for (const std::string_view line : Split(text, '\n')) {
    const std::vector<std::string_view> words = Split(line, ' ');
    // Skip bad lines, because a power cut may have corrupted the file.
    BestEffort([&] {
      ParseEnvironment(words.at(0));
      const uint64_t count = ParseCount(words.at(1), 1, INT64_MAX);
      counts_[std::string(words[0])] = count;
    });
  }
  saver_ = std::jthread([this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      SleepUnlessStopped(kSaveInterval, stop);
      BestEffort([this] { Save(); });
    }
  });
}

void UseCounts::Count(const std::string& environment, const std::vector<LayerRef>& layers) {
  Touch(layers);
  std::vector<std::string> names;
  for (const LayerRef& name : ParseEnvironment(environment)) names.push_back(name.ToString());
  const std::scoped_lock lock(mutex_);
  if (counts_.size() >= kMaxEnvironments) DropLowestQuarter(counts_);
  ++counts_[Join(names, ",")];
  saved_ = false;
}

void UseCounts::Touch(const std::vector<LayerRef>& layers) {
  const std::scoped_lock lock(mutex_);
  for (const LayerRef& layer : layers) last_touches_[LayerHash(layer)] = ++touches_;
  if (last_touches_.size() > kMaxRecentLayers) DropLowestQuarter(last_touches_);
}

std::map<std::string, uint64_t> UseCounts::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

std::vector<uint32_t> UseCounts::RecentLayers() const {
  std::vector<uint32_t> marks;
  const std::scoped_lock lock(mutex_);
  marks.reserve(last_touches_.size());
  for (const auto& [mark, touch] : last_touches_) marks.push_back(mark);
  std::ranges::sort(marks);
  return marks;
}

void UseCounts::Save() {
  std::unique_lock lock(mutex_);
  if (std::exchange(saved_, true)) return;
  std::string text = "# DSec use counts, format 1: ENV USES\n";
  for (const auto& [environment, count] : counts_)
    text += fmt::format("{} {}\n", environment, count);
  lock.unlock();
  ReplaceFile(file_, text);
}

}  // namespace dsec
