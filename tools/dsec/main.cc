// `dsec`. It does a plain `dsec run` itself, and hands all else to dsec-client. That program needs
// OpenSSL, and loading it would be a large part of a container's start.
#include <fcntl.h>
#include <unistd.h>

#include "tools/dsec/run/hand_over.h"
#include "tools/dsec/run/run_command.h"

namespace dsec {
namespace {

// A connection would otherwise take a closed one's number, and be read or written in its place.
void FillClosedStreams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

// RunProgram() takes no closure.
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
