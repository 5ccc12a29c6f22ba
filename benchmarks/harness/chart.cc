#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "benchmarks/harness/report.h"

namespace dsec {
namespace {

constexpr size_t kWidth = 840;  // About the width of a README.
constexpr size_t kMaxColumns = 2;
constexpr size_t kTitleHeight = 36;
constexpr size_t kRowHeight = 20;
constexpr size_t kLabelWidth = 104;
constexpr size_t kValueWidth = 64;
constexpr size_t kTitleLetters = 100;

// An SVG image cannot know its page's background, so these colours suit both white and black.
constexpr const char* kTextColour = "#768390";
constexpr const char* kOurColour = "#2f81f7";
constexpr const char* kOtherColour = "#a0a8b0";

struct Panel {
  std::string group;
  std::vector<const Trial*> trials;
};

// Returns `text` as XML character data, cut to about `letters` characters.
std::string Escaped(std::string_view text, size_t letters = kTitleLetters) {
  std::string escaped;
  for (const char byte : Printable(text)) {
    const bool begins_letter = (byte & 0xc0) != 0x80;
    if (begins_letter && letters-- == 0) return escaped + "...";
    const bool special = byte == '<' || byte == '>' || byte == '&';
    escaped += special ? fmt::format("&#{};", static_cast<int>(byte)) : std::string(1, byte);
    // XML has no way to write U+FFFE and U+FFFF.
    if (escaped.ends_with("\xef\xbf\xbe") || escaped.ends_with("\xef\xbf\xbf")) {
      escaped.back() = '\xbd';
    }
  }
  return escaped;
}

std::string DrawBar(const Trial& trial, size_t y, double pixels_per_second) {
  const bool ours = trial.way == "lazy" || trial.way == "profile" || trial.way == "cached" ||
                    trial.way == "sibling";
  const double median = trial.series.Median().seconds;
  const auto x = [&](double seconds) { return kLabelWidth + seconds * pixels_per_second; };
  const double slowest = x(trial.series.Slowest());
  return fmt::format(
      R"svg(<g transform="translate(0 {})"><text x="{}" y="11" text-anchor="end">{}</text>)svg"
      R"(<rect x="{}" width="{:.1f}" height="14" fill="{}"/>)"
      R"(<path d="M{:.1f} 7H{:.1f}" stroke="{}" stroke-width="2"/>)"
      R"(<text x="{:.1f}" y="11">{}</text></g>)"
      "\n",
      y, kLabelWidth - 6, Escaped((ours ? "DSec " : "") + trial.way), kLabelWidth,
      std::max(1.0, median * pixels_per_second), ours ? kOurColour : kOtherColour,
      x(trial.series.Fastest()), slowest, kTextColour, slowest + 5, FormatSeconds(median));
}

}  // namespace

std::string DrawChart(const std::string& title, const std::vector<Trial>& trials) {
  std::vector<Panel> panels;
  double longest = 1e-6;
  size_t most_bars = 0;
  for (const Trial& trial : trials) {
    if (trial.series.samples.empty()) continue;
    auto panel = std::ranges::find(panels, trial.group, &Panel::group);
    if (panel == panels.end()) panel = panels.insert(panel, {trial.group});
    panel->trials.push_back(&trial);
    longest = std::max(longest, trial.series.Slowest());
    most_bars = std::max(most_bars, panel->trials.size());
  }
  const size_t columns = std::clamp<size_t>(panels.size(), 1, kMaxColumns);
  const size_t rows = DivideUp(panels.size(), columns);
  const size_t panel_width = kWidth / columns;
  const size_t panel_height = (most_bars + 2) * kRowHeight;
  const double scale = static_cast<double>(panel_width - kLabelWidth - kValueWidth) / longest;
  const size_t height = kTitleHeight + rows * panel_height + 8;

  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
      R"(role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{2}">)"
      "\n<title>{3}</title>\n"
      R"(<text x="4" y="18" font-size="15" font-weight="bold">{3}</text>)"
      "\n"
      R"(<text x="4" y="{4}">Time until the job exits. Bars are medians, and lines run from the )"
      "fastest run to the slowest.</text>\n",
      kWidth, height, kTextColour, Escaped(title), height - 6);
  for (size_t i = 0; i < panels.size(); ++i) {
    svg += fmt::format(
        R"svg(<g transform="translate({} {})"><text x="{}" y="12" font-weight="bold">{}</text>)svg"
        "\n",
        i / rows * panel_width, kTitleHeight + i % rows * panel_height, kLabelWidth,
        Escaped(panels[i].group));
    size_t y = 0;
    for (const Trial* trial : panels[i].trials) svg += DrawBar(*trial, y += kRowHeight, scale);
    svg += "</g>\n";
  }
  return svg + "</svg>\n";
}

}  // namespace dsec
