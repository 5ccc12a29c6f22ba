#include "tests/support/test_node.h"

#include <unistd.h>

#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec {
namespace {

void PreferOurProgram(std::vector<std::string>& arguments) {
  const Path ours = ProgramPath(arguments.at(0));
  if (std::filesystem::exists(ours)) arguments[0] = ours;
}

}  // namespace

TestNode::TestNode() {
  MakeDirectories(scratch());
  const Path config = directory_.path() / "config.json";
  WriteFile(config, "{}");
  // An empty variable counts as unset.
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name = Split(*entry, '=')[0];
    if (name.starts_with("DSEC_")) variables_[std::string(name)] = "";
  }
  variables_["DSEC_CONFIG"] = config;
  variables_["DSEC_ROOT"] = root();
  variables_["DSEC_STORE"] = store();
}

TestNode::~TestNode() {
  BestEffort([this] {
    if (std::filesystem::exists(root())) Run({"dsecfsd", "stop"});
  });
}

CommandResult TestNode::Run(std::vector<std::string> arguments, std::string_view input) const {
  PreferOurProgram(arguments);
  return RunCommand(arguments, {.variables = variables_}, input);
}

std::string TestNode::MustRun(const std::vector<std::string>& arguments,
                              std::string_view input) const {
  const CommandResult result = Run(arguments, input);
  if (result.status != 0) {
    Fail("`{}` ended with {}: {}", Join(arguments, " "), result.status, result.err);
  }
  return result.out;
}

Process TestNode::Spawn(std::vector<std::string> arguments, SpawnOptions options) const {
  PreferOurProgram(arguments);
  options.variables.insert(variables_.begin(), variables_.end());
  return Process::Spawn(arguments, options);
}

Path ProgramPath(const std::string& name) {
  return OwnProgramPath().parent_path().parent_path() / "bin" / name;
}

bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = Clock::now() + std::chrono::seconds(30);
  while (!condition()) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(Duration(5));
  }
  return true;
}

}  // namespace dsec
