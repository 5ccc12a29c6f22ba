// dsec-client, which implements every subcommand except a plain `dsec run`. `dsec` executes it.
#include "tools/dsec/commands/subcommands.h"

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
  AddConsole(program);
  AddNetwork(program);
  AddCommit(program);
  AddFork(program);
  AddPs(program);
  AddLog(program);
  AddPause(program);
  AddResume(program);
  AddRm(program);
  AddNodes(program);
  AddDrain(program);
  AddMove(program);
  AddToken(program);
  AddPrepareVm(program);
  AddDoctor(program);
  AddConfig(program);
}

}  // namespace
}  // namespace dsec

int main(int argc, char** argv) {
  return dsec::RunProgram("dsec", "Runs commands in sandboxes whose layers load on demand.", argc,
                          argv, dsec::DefineAll);
}
