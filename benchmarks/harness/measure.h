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
  Variables variables;  // Added to ours, unless there is a `root`.
  std::optional<std::string> expected_output;
  // Writes the standard input, while the command runs.
  std::function<void(int fd)> feed;

  Path root;  // To chroot into.
  Path directory;
  uid_t uid = 0;  // These two apply with a `root` only.
  gid_t gid = 0;
};

// These throw unless the command exits with 0 and prints what is expected of it. A failed run is
// quick, and must never count as a fast one.
Sample Measure(const Launch& launch);
std::string OutputOf(const Launch& launch);

// Runs `count` tasks at once. The time is that from the first start to the last end.
Sample MeasureTogether(size_t count, const std::function<Sample(size_t)>& task);

// Calls `work` that often, each time after `gap`. The time is the median, and the details are
// "mean_seconds" and "p90_seconds".
Sample TimeEach(size_t count, Duration gap, const std::function<void()>& work);

// The disk writes and memory of a process that has been waited for.
Sample CostOf(const rusage& usage);

// Reads a file into the page cache, so that no side of a comparison pays for the disk.
void Heat(const Path& file);

// Waits for `path` to appear, as a sign that `daemon` is ready.
void AwaitFile(const Path& path, const std::string& daemon);

// One of the product's programs, which lie beside this one.
std::string Program(const std::string& name);

// From now on SIGINT, SIGTERM and SIGHUP make the calls above throw, so that destructors clean up.
void ThrowOnInterrupt();
void StopIfInterrupted();

}  // namespace dsec
