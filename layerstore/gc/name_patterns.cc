#include "layerstore/gc/name_patterns.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr const char* kWildcards = "*?[";

}  // namespace

bool IsPattern(std::string_view text) {
  return text.find_first_of(kWildcards) != std::string_view::npos;
}

std::vector<LayerRef> NameMatcher::Match(const std::string& pattern) {
  const std::string fixed = pattern.substr(0, pattern.find_first_of(kWildcards));
  const std::string folder = fixed.substr(0, fixed.rfind('/') + 1);
  if (!listed_.contains(folder)) {
    try {
      listed_.emplace(folder, ListTags(store_, folder));
    } catch (const Error& error) {
      throw error.Within("store " + store_.Name());
    }
  }
  const std::string whole = pattern.find(':') == std::string::npos ? pattern + ":*" : pattern;
  std::vector<LayerRef> matches;
  for (const LayerRef& tag : listed_.at(folder)) {
    if (fnmatch(whole.c_str(), tag.Label().c_str(), 0) == 0) matches.push_back(tag);
  }
  return matches;
}

std::vector<LayerRef> NameMatcher::Expand(const std::string& environment) {
  if (!IsPattern(environment)) return ParseEnvironment(environment);
  std::vector<LayerRef> names;
  for (const std::string_view part : Split(environment, ',')) {
    const std::vector<LayerRef> more =
        IsPattern(part) ? Match(std::string(Trim(part))) : ParseEnvironment(part);
    if (more.empty()) {
      Fail(ErrorKind::kNotFound,
           "'{}' matches no name in store {}; see them with `mkdsec-layer list`", part,
           store_.Name());
    }
    names.insert(names.end(), more.begin(), more.end());
  }
  return names;
}

std::vector<LayerRef> NameMatcher::Expand(const std::vector<std::string>& environments) {
  std::vector<LayerRef> names;
  for (const std::string& environment : environments)
    std::ranges::move(Expand(environment), std::back_inserter(names));
  return names;
}

std::vector<Ref> Retention::Expired(std::vector<Ref> refs, int64_t now) const {
  std::ranges::stable_sort(refs, [](const Ref& a, const Ref& b) {
    return std::tie(a.name.family(), a.published, a.nanoseconds) <
           std::tie(b.name.family(), b.published, b.nanoseconds);
  });
  std::vector<Ref> expired;
  for (size_t i = 0; i < refs.size(); ++i) {
    const bool has_enough_newer =
        keep_last < refs.size() - i && refs[i + keep_last].name.family() == refs[i].name.family();
    const bool is_old = !older_than || std::chrono::seconds(now - refs[i].published) >= *older_than;
    if (has_enough_newer && is_old) expired.push_back(refs[i]);
  }
  return expired;
}

}  // namespace dsec
