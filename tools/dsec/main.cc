#include <string_view>

#include "tools/dsec/subcommands.h"

namespace dsec {
namespace {

void DefineAll(Command program) {
  AddRun(program);
  AddProfile(program);
  AddServe(program);
  AddCreate(program);
  AddExec(program);
  AddCp(program);
  AddPort(program);
  AddNetwork(program);
  AddCommit(program);
  AddFork(program);
  AddPs(program);
  AddLog(program);
  AddPause(program);
  AddResume(program);
  AddRm(program);
  AddPrepareVm(program);
  AddDoctor(program);
  AddConfig(program);
}

// Defining the others would add to every sandbox's start.
void DefineRun(Command program) { AddRun(program); }

}  // namespace
}  // namespace dsec

int main(int argc, char** argv) {
  const bool runs = argc > 1 && std::string_view(argv[1]) == "run";
  return dsec::RunProgram("dsec", "Runs commands in sandboxes whose layers load on demand.", argc,
                          argv, runs ? dsec::DefineRun : dsec::DefineAll);
}
