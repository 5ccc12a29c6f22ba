#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "layerstore/sync/selection.h"
#include "layerstore/upkeep/name_patterns.h"

namespace dsec {
namespace {

constexpr std::string_view kSeparators = " \t,;\"'";
// Keeps every sum far from overflow.
constexpr uint64_t kMaxUses = 1'000'000'000'000;

bool LooksLikeName(std::string_view word) {
  return word.find_first_of("/:*?[") != std::string_view::npos;
}

// No name holds a separator, so quotes and columns need no more thought than this.
std::vector<std::string> WordsOf(std::string_view line) {
  std::string text(line.substr(0, line.find('#')));
  for (size_t at = 0; (at = text.find("\xC2\xA0", at)) != std::string::npos;)
    text[at] = text[at + 1] = ' ';
  std::ranges::replace_if(
      text, [](char letter) { return kSeparators.find(letter) != std::string_view::npos; }, ' ');
  std::vector<std::string> words;
  for (const std::string_view word : Split(text, ' ')) {
    if (!word.empty()) words.emplace_back(word);
  }
  return words;
}

SyncRequest ParseLine(const std::vector<std::string>& words) {
  std::vector<std::string> names;
  std::optional<uint64_t> uses;
  for (const std::string& word : words) {
    if (LooksLikeName(word)) {
      if (!IsPattern(word)) LayerRef::Parse(word);
      names.push_back(word);
    } else if (uses) {
      Fail(ErrorKind::kUsage, "'{}' follows the count; write lines of ENV [USES]", word);
    } else {
      uses = ParseCount(word, 0, kMaxUses);
    }
  }
  if (names.empty()) Fail(ErrorKind::kUsage, "it names no environment; write lines of ENV [USES]");
  return {Join(names, ","), uses.value_or(1)};
}

// Such as "environment,uses". A single word is more likely a name that lacks its kind.
bool IsHeading(const std::vector<std::string>& words) {
  return words.size() > 1 && std::ranges::all_of(words, [](const std::string& word) {
           return !LooksLikeName(word) && word.find_first_of("0123456789") == std::string::npos;
         });
}

}  // namespace

std::vector<SyncRequest> ParseSyncList(std::string_view file, const std::string& name) {
  const std::string text = DecodeTextFile(file);
  std::vector<SyncRequest> requests;
  size_t number = 0;
  for (const std::string_view line : Split(text, '\n')) {
    ++number;
    const std::vector<std::string> words = WordsOf(line);
    if (words.empty() || (requests.empty() && IsHeading(words))) continue;
    try {
      requests.push_back(ParseLine(words));
    } catch (const Error& error) {
      Fail("{}, line {}: {}", name, number, error.what());
    }
  }
  if (requests.empty()) Fail("{} lists nothing; write lines of ENV [USES]", name);
  return requests;
}

}  // namespace dsec
