// Runs the real `dsec run` on a small image made from the host's static BusyBox.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>
#include <vector>

#include "tests/support/test_node.h"

namespace dsec {

using Words = std::vector<std::string>;

class SandboxTest : public NodeTest {
 protected:
  void SetUp() override;

  // The image's source. A test may change it until its first run.
  Path tree() const { return node_.scratch() / "tree"; }
  // Builds the image if need be, and returns its name.
  std::string Image();

  // The command line that runs `script` in the sandbox's shell.
  Words RunLine(const std::string& script, const Words& flags = {});
  CommandResult Shell(const std::string& script, const Words& flags = {},
                      std::string_view input = {});
  // Returns the output of a script that must succeed.
  std::string Output(const std::string& script, const Words& flags = {});

  struct Running {
    Process dsec;
    Fd output;
  };
  // Returns once `script` has printed "ready".
  Running Start(const std::string& script, const Words& flags = {});

 private:
  bool built_ = false;
};

// Reads up to and including `marker`. Throws if the stream ends first.
std::string ReadThrough(int fd, std::string_view marker);

// Expects `status`, and one line of ours that holds `words`.
void ExpectRefusal(const CommandResult& result, int status, const std::string& words);

}  // namespace dsec
