// A node of a test's own, on which it runs the real programs.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/process.h"
#include "tests/support/skip.h"

namespace dsec {

// A temporary root and directory store, out of reach of the machine's own settings. Destroying it
// stops its daemon and removes everything.
class TestNode {
 public:
  TestNode();
  ~TestNode();

  Path root() const { return directory_.path() / "root"; }
  Path store() const { return directory_.path() / "store"; }
  // An empty directory for the test's own files.
  Path scratch() const { return directory_.path() / "scratch"; }

  // For all programs run from now on, such as DSEC_STORE or DSEC_CACHE_SIZE.
  void SetVariable(const std::string& name, const std::string& value) { variables_[name] = value; }

  // `arguments[0]` is one of our programs, such as "mkdsec-layer", or else is looked up on PATH.
  CommandResult Run(std::vector<std::string> arguments, std::string_view input = {}) const;
  // Returns the standard output. Throws, with the standard error, unless the status is 0.
  std::string MustRun(const std::vector<std::string>& arguments, std::string_view input = {}) const;
  Process Spawn(std::vector<std::string> arguments, SpawnOptions options = {}) const;

 private:
  TemporaryDirectory directory_;
  std::map<std::string, std::string> variables_;
};

// For tests that mount: skips without root.
class NodeTest : public testing::Test {
 protected:
  void SetUp() override { SKIP_UNLESS_ROOT(); }

  TestNode node_;
};

// Where one of our programs is built.
Path ProgramPath(const std::string& name);

// Waits for something that another process does and does not announce. Returns false only after
// far longer than any machine should need.
bool Eventually(const std::function<bool()>& condition);

}  // namespace dsec
