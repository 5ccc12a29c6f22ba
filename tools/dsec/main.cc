// The `dsec` program. It handles a plain `dsec run` itself, and executes dsec-client for everything
// else. dsec-client needs OpenSSL, and loading that would be a large part of a container's start
// time.
#include <fcntl.h>
#include <unistd.h>

#include "tools/dsec/run/hand_over.h"
#include "tools/dsec/run/run_command.h"

namespace dsec {
namespace {

// Opens /dev/null on any standard stream that is closed. Otherwise a connection could get that
// descriptor, and be read or written by mistake.
void FillClosedStreams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

// The arguments are global because RunProgram() does not accept a closure.
std::vector<std::string>& Arguments() {
  static std::vector<std::string> arguments;
  return arguments;
}

void DefineRun(Command program) {
  const auto hand_over = [](const auto&... /*parsed*/) -> int {
    HandOverTo("dsec-client", Arguments());
  };
  if (Arguments().empty() || Arguments().front() != "run") hand_over();
  AddRun(program, hand_over);
}

}  // namespace
}  // namespace dsec

int main(int argc, char** argv) {
  dsec::FillClosedStreams();
  dsec::Arguments().assign(argv + 1, argv + argc);
  return dsec::RunProgram("dsec", "", argc, argv, dsec::DefineRun);
}
