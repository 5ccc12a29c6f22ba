// Helpers for the programs' output: tables and progress for people, and JSON for other programs.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "base/notice.h"
#include "base/units.h"

namespace dsec {

using Json = nlohmann::ordered_json;

// Bytes that are not UTF-8 become U+FFFD, so the output is always valid.
void PrintJson(const Json& value);

// Prints aligned columns, with every cell made printable.
void PrintTable(const std::vector<std::vector<std::string>>& rows);

// "1 layer", "2 layers".
std::string Counted(uint64_t count, std::string_view noun);

// A line on standard error that is rewritten in place. It prints nothing unless that is a terminal.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { Clear(); }

  // Whether it is time to call Show(). Cheap enough to ask for every file.
  bool Due() const { return on_terminal_ && Clock::now() >= next_; }
  void Show(const std::string& text);
  void Clear();

 private:
  bool on_terminal_;
  bool shown_ = false;
  Clock::time_point next_;
};

}  // namespace dsec
