#include <fcntl.h>
#include <unistd.h>

#include <string_view>

#include "tools/dsec/subcommands.h"

namespace dsec {
namespace {

// A connection would otherwise take a closed one's number, and be read or written in its place.
void FillClosedStreams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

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

// Defining the others would add to every sandbox's start.
void DefineRun(Command program) { AddRun(program); }

}  // namespace
}  // namespace dsec

int main(int argc, char** argv) {
  dsec::FillClosedStreams();
  const bool runs = argc > 1 && std::string_view(argv[1]) == "run";
  return dsec::RunProgram("dsec", "Runs commands in sandboxes whose layers load on demand.", argc,
                          argv, runs ? dsec::DefineRun : dsec::DefineAll);
}
