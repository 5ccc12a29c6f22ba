// Finds, in Buildah's output, the step at which a build failed.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dsec {

struct FailedStep {
  size_t line = 0;     // In the Dockerfile, from 1. It is 0 if no line resembles the step.
  std::string output;  // The end of what the step printed.
};

// Returns nothing if the build failed before its first step.
std::optional<FailedStep> FindFailedStep(std::string_view output, std::string_view dockerfile);

}  // namespace dsec
