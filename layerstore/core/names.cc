#include "layerstore/core/names.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

// The limits of OCI's repository names and tags.
constexpr size_t kMaxNameLength = 255;
constexpr size_t kMaxVersionLength = 128;

constexpr std::pair<std::string_view, Kind> kKinds[] = {{"base", Kind::kBase},
                                                        {"workspace", Kind::kWorkspace},
                                                        {"toolkit", Kind::kToolkit},
                                                        {"snapshot", Kind::kSnapshot},
                                                        {"env", Kind::kEnvironment}};

bool IsLowerOrDigit(char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'); }
bool IsNameLetter(char c) { return IsLowerOrDigit(c) || c == '.' || c == '_' || c == '-'; }
bool IsVersionLetter(char c) { return IsNameLetter(c) || (c >= 'A' && c <= 'Z'); }

// Store keys rely on no part starting with '_' or '.'.
bool IsName(std::string_view name) {
  return name.size() <= kMaxNameLength &&
         std::ranges::all_of(Split(name, '/'), [](std::string_view part) {
           return !part.empty() && IsLowerOrDigit(part[0]) &&
                  std::ranges::all_of(part, IsNameLetter);
         });
}

bool IsVersion(std::string_view version) {
  return !version.empty() && version.size() <= kMaxVersionLength && version[0] != '.' &&
         version[0] != '-' && std::ranges::all_of(version, IsVersionLetter);
}

[[noreturn]] void FailName(std::string_view text, std::string_view remedy) {
  Fail(ErrorKind::kUsage, "'{}' is not a valid name; {}", text.substr(0, 500), remedy);
}

}  // namespace

LayerRef LayerRef::Parse(std::string_view text) {
  if (text.starts_with("sha256:")) return LayerRef(Digest::Parse(text));
  LayerRef ref;
  std::string_view rest = text;
  if (const size_t at = rest.find('@'); at != std::string_view::npos) {
    ref.digest_ = Digest::Parse(rest.substr(at + 1));
    rest = rest.substr(0, at);
  }
  const size_t colon = rest.find(':');
  ref.family_ = rest.substr(0, colon);
  const size_t slash = ref.family_.find('/');
  for (const auto& [word, kind] : kKinds) {
    if (slash != std::string::npos && rest.substr(0, slash) == word) ref.kind_ = kind;
  }
  if (!ref.kind_) {
    FailName(text,
             "write KIND/NAME:VERSION, where KIND is base, workspace, toolkit, snapshot or env");
  }
  if (!IsName(ref.family_.substr(slash + 1))) {
    FailName(
        text,
        "NAME takes up to 255 of a-z 0-9 . _ - /, and each part starts with a letter or digit");
  }
  if (colon != std::string_view::npos) {
    ref.version_ = rest.substr(colon + 1);
    if (!IsVersion(ref.version_)) {
      FailName(text, "VERSION takes 1 to 128 of A-Z a-z 0-9 . _ -, and does not start with . or -");
    }
  } else if (!ref.digest_) {
    ref.version_ = "latest";
  }
  return ref;
}

LayerRef LayerRef::ParseTag(std::string_view text) {
  LayerRef ref = Parse(text);
  if (ref.digest_) FailName(text, "a digest cannot be chosen, so write KIND/NAME:VERSION");
  return ref;
}

LayerRef LayerRef::PinnedTo(const Digest& digest) const {
  LayerRef pinned = *this;
  pinned.digest_ = digest;
  return pinned;
}

std::string LayerRef::ToString() const {
  std::string text = version_.empty() ? family_ : family_ + ":" + version_;
  if (digest_) text += (text.empty() ? "" : "@") + digest_->ToString();
  return text;
}

std::string LayerRef::Label() const {
  return version_.empty() ? ToString() : family_ + ":" + version_;
}

std::vector<LayerRef> ParseEnvironment(std::string_view text) {
  const std::vector<std::string_view> words = Split(text, ',');
  if (words.size() > kMaxLayers) {
    Fail(ErrorKind::kUsage, "{} layers are more than the limit of {}; merge some", words.size(),
         kMaxLayers);
  }
  std::vector<LayerRef> refs;
  refs.reserve(words.size());
  for (const std::string_view word : words) refs.push_back(LayerRef::Parse(Trim(word)));
  return refs;
}

}  // namespace dsec
