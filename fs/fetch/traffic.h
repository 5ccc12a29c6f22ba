// Counts the fetches, waits and errors of one layer or one store.
#pragma once

#include <atomic>
#include <map>
#include <string>

namespace dsec {

struct Traffic {
  std::atomic<uint64_t> fetched_bytes = 0;
  std::atomic<uint64_t> requests = 0;
  std::atomic<uint64_t> failed_requests = 0;
  std::atomic<uint64_t> waits = 0;  // Reads that waited for a store.
  std::atomic<uint64_t> wait_microseconds = 0;
  std::atomic<uint64_t> read_errors = 0;

  // Adds each count to `counters`, under its name with `prefix` in front.
  void AddTo(std::map<std::string, uint64_t>& counters, const std::string& prefix) const {
    counters[prefix + "fetched_bytes"] += fetched_bytes;
    counters[prefix + "requests"] += requests;
    counters[prefix + "failed_requests"] += failed_requests;
    counters[prefix + "waits"] += waits;
    counters[prefix + "wait_microseconds"] += wait_microseconds;
    counters[prefix + "read_errors"] += read_errors;
  }
};

}  // namespace dsec
