#include "builder/oci/reference.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

// The limits of the OCI distribution specification.
constexpr size_t kMaxRepositoryLength = 255;
constexpr size_t kMaxTagLength = 128;
constexpr std::string_view kLibrary = "library/";

bool IsLowerOrDigit(char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'); }

bool IsMadeOf(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return IsLowerOrDigit(c) || punctuation.find(c) != std::string_view::npos;
  });
}

bool IsTag(std::string_view text) {
  return IsMadeOf(LowerCase(text), "._-") && text.size() <= kMaxTagLength && text[0] != '.' &&
         text[0] != '-';
}

// Docker's rule for whether the part before the first slash is a registry host.
bool MeansHost(std::string_view part) {
  return part.find_first_of(".:") != std::string_view::npos || part == "localhost";
}

[[noreturn]] void FailReference(std::string_view text, std::string_view remedy) {
  Fail(ErrorKind::kUsage, "'{}' is not an image's name; {}", text.substr(0, 500), remedy);
}

}  // namespace

ImageReference ImageReference::Parse(std::string_view text) {
  ImageReference reference{.registry = std::string(kDefaultRegistry)};
  std::string_view rest = text;
  if (const size_t at = rest.rfind('@'); at != std::string_view::npos) {
    if (rest.find('/', at) != std::string_view::npos) {
      FailReference(rest.substr(at), "a login goes in Docker's config.json, not in the name");
    }
    reference.digest = Digest::Parse(rest.substr(at + 1));
    rest = rest.substr(0, at);
  }
  const size_t slash = rest.find('/');
  if (slash != std::string_view::npos && MeansHost(rest.substr(0, slash))) {
    if (!IsRegistryHost(rest.substr(0, slash))) {
      FailReference(text, "write [HOST[:PORT]/]REPOSITORY[:TAG][@DIGEST]");
    }
    reference.registry = CanonicalRegistry(rest.substr(0, slash));
    rest.remove_prefix(slash + 1);
  }
  const size_t colon = rest.find(':');
  reference.repository = rest.substr(0, colon);
  if (!IsRepository(reference.repository)) {
    FailReference(text,
                  "a repository takes up to 255 of a-z 0-9 . _ - /, and each part starts and ends "
                  "with a letter or digit");
  }
  if (colon != std::string_view::npos) {
    reference.tag = rest.substr(colon + 1);
    if (!IsTag(reference.tag)) {
      FailReference(text, "a tag takes 1 to 128 of A-Z a-z 0-9 . _ -, and starts with no . or -");
    }
  } else if (!reference.digest) {
    reference.tag = "latest";
  }
  if (reference.registry == kDefaultRegistry &&
      reference.repository.find('/') == std::string::npos) {
    reference.repository.insert(0, kLibrary);
  }
  return reference;
}

std::string ImageReference::ShortRepository() const {
  const bool implied = registry == kDefaultRegistry && repository.starts_with(kLibrary) &&
                       std::ranges::count(repository, '/') == 1;
  return repository.substr(implied ? kLibrary.size() : 0);
}

std::string CanonicalRegistry(std::string_view host) {
  const std::string usual(kDefaultRegistry);
  const std::string lower = LowerCase(host);
  return lower == "index." + usual || lower == ApiHost(usual) ? usual : lower;
}

std::string ApiHost(const std::string& registry) {
  return registry == kDefaultRegistry ? "registry-1." + registry : registry;
}

std::string LoginName(const std::string& registry) {
  return registry == kDefaultRegistry ? "https://index." + registry + "/v1/" : registry;
}

bool IsRegistryHost(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon != std::string_view::npos && !text.ends_with(']')) {
    const std::string_view port = text.substr(colon + 1);
    if (port.empty() || port.find_first_not_of("0123456789") != std::string_view::npos) {
      return false;
    }
    text = text.substr(0, colon);
  }
  if (text.starts_with('[') && text.ends_with(']')) {
    return IsMadeOf(LowerCase(text.substr(1, text.size() - 2)), ":.");
  }
  return IsMadeOf(LowerCase(text), "._-");
}

bool IsRepository(std::string_view text) {
  return text.size() <= kMaxRepositoryLength &&
         std::ranges::all_of(Split(text, '/'), [](std::string_view part) {
           return IsMadeOf(part, "._-") && IsLowerOrDigit(part[0]) && IsLowerOrDigit(part.back());
         });
}

std::string LowerCase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

}  // namespace dsec
