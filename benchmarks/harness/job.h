#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "benchmarks/harness/measure.h"

namespace dsec {

// A command to run in an image.
struct Job {
  std::string name;
  Words command;
  std::optional<std::string> expected_output;

  // What `dsec run` takes from the environment, and a chroot has to be told.
  Variables variables = {{"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
                         {"HOME", "/root"}};
  Path directory = "/";
  uid_t uid = 0;
  gid_t gid = 0;
};

}  // namespace dsec
