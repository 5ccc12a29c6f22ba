// A command that a benchmark runs in an image.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "benchmarks/harness/measure.h"

namespace dsec {

struct Job {
  std::string name;
  Words command;
  std::optional<std::string> expected_output;

  // `dsec run` takes these from the environment, but a chroot has to be given them.
  Variables variables = {{"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
                         {"HOME", "/root"}};
  Path directory = "/";
  uid_t uid = 0;
  gid_t gid = 0;
};

}  // namespace dsec
