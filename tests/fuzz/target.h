// One libFuzzer program holds all targets. The first byte of an input chooses among them.
#pragma once

#include <functional>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace dsec {

struct FuzzTarget {
  std::string name;
  // Inputs that `run` accepts, made by the real writers.
  std::vector<std::string> seeds;
  // May refuse its input with an Error, and must not fail in any other way.
  std::function<void(std::string_view input)> run;
};

std::vector<FuzzTarget> ObjectTargets();
FuzzTarget ImageTarget();

// Ends the program unless `condition` holds. libFuzzer then saves the input.
void Expect(bool condition, std::source_location where = std::source_location::current());

}  // namespace dsec
