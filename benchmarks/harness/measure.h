// Runs commands, and measures what they cost.
#pragma once

#include <sys/resource.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/units.h"
#include "benchmarks/harness/sample.h"

namespace dsec {

using Words = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

struct Launch {
  Words command;
  Variables variables;  // Added to this process's variables, unless `root` is set.
  std::optional<std::string> expected_output;
  // Writes the standard input, while the command runs.
  std::function<void(int fd)> feed;

  Path root;  // If set, the command runs in a chroot there.
  Path directory;
  uid_t uid = 0;  // `uid` and `gid` apply only if `root` is set.
  gid_t gid = 0;
};

// Both functions throw unless the command exits with 0 and prints the expected output, because a
// failed run is quick and must never count as a fast one. If `variables` has kStatusByKindVariable,
// the error has the kind that the command reported.
Sample Measure(const Launch& launch);
std::string OutputOf(const Launch& launch);

// Runs `count` tasks at once. The sample's time is from the first start to the last end.
Sample MeasureTogether(size_t count, const std::function<Sample(size_t)>& task);

// Calls `work` `count` times, and sleeps for `gap` before each call. The sample's time is the
// median, and its details are "mean_seconds" and "p90_seconds".
Sample TimeEach(size_t count, Duration gap, const std::function<void()>& work);

// Returns the disk writes and peak memory of a process that has been waited for.
Sample CostOf(const rusage& usage);

// Reads a file into the page cache, so that no side of a comparison pays for the disk.
void LoadIntoPageCache(const Path& file);

// Waits for `path` to appear, as a sign that `daemon` is ready.
void AwaitFile(const Path& path, const std::string& daemon);

// Returns the path of one of DSec's programs, which are installed beside dsec-bench.
std::string Program(const std::string& name);

// From now on SIGINT, SIGTERM and SIGHUP make the calls above throw, so that destructors clean up.
void ThrowOnInterrupt();
void StopIfInterrupted();

}  // namespace dsec
