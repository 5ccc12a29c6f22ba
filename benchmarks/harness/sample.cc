#include "benchmarks/harness/sample.h"

#include <algorithm>
#include <functional>

namespace dsec {
namespace {

void AddTraffic(Sample& sum, const Sample& part) {
  sum.requests += part.requests;
  sum.fetched_bytes += part.fetched_bytes;
  sum.written_bytes += part.written_bytes;
  for (const auto& [name, value] : part.details) sum.details[name] += value;
}

template <typename Quantity>
double MedianOf(const std::vector<Sample>& samples, Quantity quantity) {
  std::vector<double> values;
  values.reserve(samples.size());
  for (const Sample& sample : samples) values.push_back(std::invoke(quantity, sample));
  return Median(values);
}

}  // namespace

Sample& Sample::Then(const Sample& next) {
  seconds += next.seconds;
  memory_bytes = std::max(memory_bytes, next.memory_bytes);
  AddTraffic(*this, next);
  return *this;
}

Sample& Sample::Beside(const Sample& other) {
  seconds = std::max(seconds, other.seconds);
  memory_bytes += other.memory_bytes;
  AddTraffic(*this, other);
  return *this;
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values.at((values.size() - 1) / 2) + values.at(values.size() / 2)) / 2;
}

Sample Series::Median() const {
  Sample median;
  for (const auto quantity : {&Sample::seconds, &Sample::requests, &Sample::fetched_bytes,
                              &Sample::written_bytes, &Sample::memory_bytes}) {
    median.*quantity = MedianOf(samples, quantity);
  }
  for (const auto& detail : samples.front().details) {
    median.details[detail.first] =
        MedianOf(samples, [&](const Sample& sample) { return sample.details.at(detail.first); });
  }
  return median;
}

double Series::Fastest() const { return std::ranges::min(samples, {}, &Sample::seconds).seconds; }
double Series::Slowest() const { return std::ranges::max(samples, {}, &Sample::seconds).seconds; }

}  // namespace dsec
