#include "tools/dsec/hand_over.h"

#include <unistd.h>

#include "base/error.h"
#include "base/process.h"

namespace dsec {

void HandOverToServer(std::vector<std::string> arguments) {
  std::string server = OwnProgramPath().parent_path() / "dsec-server";
  std::vector<char*> pointers = {server.data()};
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  execv(server.c_str(), pointers.data());
  FailErrno("cannot run {}", server);
}

}  // namespace dsec
