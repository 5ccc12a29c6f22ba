#include "builder/dockerfile/failed_step.h"

#include <algorithm>
#include <span>

#include "base/text.h"
#include "builder/oci/reference.h"

namespace dsec {
namespace {

constexpr size_t kShownLines = 30;

// Returns the instruction of a line such as "[1/2] STEP 3/5: RUN make", or else nothing.
std::string_view InstructionOf(std::string_view line) {
  const size_t step = line.find("STEP ");
  const size_t colon = line.find(": ");
  const bool is_step = step != std::string_view::npos && (step == 0 || line.starts_with('['));
  return is_step && colon != std::string_view::npos ? line.substr(colon + 2) : "";
}

// Buildah prints an instruction on one line, so texts are compared without their layout.
std::string Squeezed(std::string_view text) {
  std::string squeezed = LowerCase(text);
  std::erase_if(squeezed, [](char c) { return c == ' ' || c == '\t' || c == '\\' || c == '\r'; });
  return squeezed;
}

// Buildah gives no line numbers. This returns those of the lines that begin most like `step`, which
// may have had its variables expanded.
std::vector<size_t> LinesLike(std::string_view step, std::string_view dockerfile) {
  std::string whole;
  std::vector<std::pair<size_t, size_t>> starts;
  size_t number = 0;
  for (const std::string_view line : Split(dockerfile, '\n')) {
    ++number;
    if (Trim(line).empty() || Trim(line).starts_with('#')) continue;
    starts.emplace_back(number, whole.size());
    whole += Squeezed(line);
  }
  const std::string wanted = Squeezed(step);
  std::vector<size_t> best;
  size_t longest = std::min(step.find(' '), step.size());
  for (const auto& [line, start] : starts) {
    const std::string_view rest = std::string_view(whole).substr(start);
    const size_t common = std::ranges::mismatch(wanted, rest).in1 - wanted.begin();
    if (common > longest) best.clear();
    if (common >= longest) best.push_back(line);
    longest = std::max(longest, common);
  }
  return best;
}

}  // namespace

std::optional<FailedStep> FindFailedStep(std::string_view output, std::string_view dockerfile) {
  const std::vector<std::string_view> lines = Split(Trim(output), '\n');
  size_t end = lines.size();
  while (end > 0 && InstructionOf(lines[end - 1]).empty()) --end;
  if (end == 0) return std::nullopt;
  const std::string_view step = InstructionOf(lines[end - 1]);
  // Each earlier step that begins with the same text has used up one of the matching lines.
  const size_t earlier = std::ranges::count_if(std::span(lines).first(end - 1), [&](auto line) {
    return InstructionOf(line).starts_with(step);
  });
  const std::vector<size_t> like = LinesLike(step, dockerfile);
  FailedStep failed{.line = like.empty() ? 0 : like[std::min(earlier, like.size() - 1)]};
  const size_t shown = std::min(kShownLines, lines.size() - end);
  for (const std::string_view line : std::span(lines).last(shown)) {
    if (!line.starts_with("Error: building at STEP")) failed.output += Printable(line) + '\n';
  }
  return failed;
}

}  // namespace dsec
