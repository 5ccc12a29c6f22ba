#include "builder/oci/image_list.h"

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr const char* kBlanks = " \t";

// A '#' starts a comment only at the start of a line or after a blank, so a path may contain one.
std::string_view WithoutComment(std::string_view line) {
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '#' && (i == 0 || line[i - 1] == ' ' || line[i - 1] == '\t')) {
      return line.substr(0, i);
    }
  }
  return line;
}

// A path may contain blanks too. After a path, the last word counts as NAME only if it starts with
// "env/".
void ParseLine(std::string_view line, ListedImage& image) {
  image.source = line;
  if (const size_t blank = line.find_last_of(kBlanks); blank != std::string_view::npos) {
    const std::string_view word = line.substr(blank + 1);
    if (word.starts_with("env/") || line.starts_with("docker://") ||
        line.starts_with("docker-daemon:")) {
      image.source = Trim(line.substr(0, blank));
      image.name = ParseImportName(word);
    }
  }
  const ImageSource source = ImageSource::Parse(image.source);
  if (!image.name && !source.IsNamedByFiles()) image.name = source.DefaultName();
}

}  // namespace

std::string_view ContentOfLine(std::string_view line) { return Trim(WithoutComment(line)); }

std::vector<ListedImage> ParseImageList(std::string_view file) {
  const std::string text = DecodeTextFile(file);
  std::vector<ListedImage> images;
  NameClaims claims;
  size_t number = 0;
  for (const std::string_view whole : Split(text, '\n')) {
    ListedImage image{.line = ++number};
    const std::string_view line = ContentOfLine(whole);
    if (line.empty()) continue;
    try {
      ParseLine(line, image);
      if (image.name && !claims.Claim(image)) continue;
    } catch (const Error& error) {
      image.error = error.what();
      image.name.reset();
    }
    images.push_back(std::move(image));
  }
  return images;
}

bool NameClaims::Claim(const ListedImage& image) {
  const auto [holder, is_new] = holders_.try_emplace(image.name->ToString(), image);
  if (holder->second.source != image.source) {
    Fail("line {} has the name {} too; give one of them another NAME", holder->second.line,
         holder->first);
  }
  return is_new;
}

}  // namespace dsec
