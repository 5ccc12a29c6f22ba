#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "layerstore/gc/name_patterns.h"
#include "layerstore/sync/selection.h"

namespace dsec {
namespace {

constexpr std::string_view kSeparators = " \t,;\"'";
// Keeps every sum far from overflow.
constexpr uint64_t kMaxUses = 1'000'000'000'000;

bool LooksLikeName(std::string_view word) {
  return word.find_first_of("/:*?[") != std::string_view::npos;
}

// A '#' starts a comment only at the start of a line or after a blank. Elsewhere it is a
// spreadsheet's error value, such as #N/A.
std::string_view WithoutComment(std::string_view line) {
  return line.starts_with('#') ? ""
                               : Trim(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
}

// Accepts 10.0 and 1e+01, as programs write them. Refuses 1.000, which may mean a thousand.
uint64_t ParseUses(const std::string& word) {
  double value = -1;
  const bool is_number = std::from_chars(word.data(), word.data() + word.size(), value).ptr ==
                         word.data() + word.size();
  const bool is_ambiguous = word.size() > 4 && word[word.size() - 4] == '.';
  const bool is_count =
      is_number && !is_ambiguous && value >= 0 && value <= kMaxUses && value == std::floor(value);
  return is_count ? static_cast<uint64_t>(value) : ParseCount(word, 0, kMaxUses);
}

// No name contains a separator or a quote, so all of them can simply be treated as blanks.
std::vector<std::string> WordsOf(std::string_view line) {
  std::string text(line);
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

SyncRequest ParseLine(std::string_view line, const std::vector<std::string>& words) {
  std::vector<std::string> names;
  std::optional<uint64_t> uses;
  for (const std::string& word : words) {
    if (LooksLikeName(word)) {
      if (!IsPattern(word)) LayerRef::Parse(word);
      names.push_back(word);
    } else if (uses) {
      Fail(ErrorKind::kUsage, "'{}' follows the count; write lines of ENV [USES]", word);
    } else {
      uses = ParseUses(word);
    }
  }
  if (names.empty())
    Fail(ErrorKind::kUsage, "the line names no environment; write lines of ENV [USES]");
  if (!uses && (line.ends_with(',') || line.ends_with(';')))
    Fail(ErrorKind::kUsage, "the count is empty; write one, or remove the separator");
  return {Join(names, ","), uses.value_or(1)};
}

// Whether a line is a heading, such as "environment,uses". A single word is more likely a name
// whose kind was forgotten.
bool IsHeading(const std::vector<std::string>& words) {
  return words.size() > 1 && std::ranges::all_of(words, [](const std::string& word) {
           return !LooksLikeName(word) && word.find_first_of("0123456789") == std::string::npos;
         });
}

}  // namespace

std::vector<SyncRequest> ParseSyncList(std::string_view file, const std::string& name) {
  std::string text;
  try {
    text = DecodeTextFile(file);
  } catch (const Error& error) {
    throw error.Within(name);
  }
  std::vector<SyncRequest> requests;
  size_t number = 0;
  for (const std::string_view whole : Split(text, '\n')) {
    ++number;
    const std::string_view line = WithoutComment(whole);
    const std::vector<std::string> words = WordsOf(line);
    if (words.empty() || (requests.empty() && IsHeading(words))) continue;
    try {
      requests.push_back(ParseLine(line, words));
    } catch (const Error& error) {
      Fail("{}, line {}: {}", name, number, error.what());
    }
  }
  if (requests.empty()) Fail("{} lists nothing; write lines of ENV [USES]", name);
  return requests;
}

}  // namespace dsec
