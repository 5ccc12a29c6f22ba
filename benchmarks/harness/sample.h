// What one run cost, and the statistics of several.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace dsec {

struct Sample {
  double seconds = 0;
  double requests = 0;
  double fetched_bytes = 0;
  double written_bytes = 0;  // To local disk.
  double memory_bytes = 0;   // The sum of the peak resident sizes of what ran side by side.
  std::map<std::string, double> details;

  // Adds the cost of a step that followed this one.
  Sample& Then(const Sample& next);
  // Adds the cost of work that ran during this one.
  Sample& Beside(const Sample& other);
};

// `values` must not be empty.
double Median(std::vector<double> values);

// The runs of one measurement.
struct Series {
  std::vector<Sample> samples;

  // Takes the median of each quantity separately. All three functions need at least one sample.
  Sample Median() const;
  double Fastest() const;
  double Slowest() const;
};

}  // namespace dsec
