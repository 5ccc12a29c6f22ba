#include "tools/dsec/run/hand_over.h"

#include <unistd.h>

#include "base/error.h"
#include "base/process.h"

namespace dsec {

void HandOverTo(const char* program, std::vector<std::string> arguments) {
  std::string path = OwnProgramPath().parent_path() / program;
  std::vector<char*> pointers = {path.data()};
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  execv(path.c_str(), pointers.data());
  FailErrno("cannot run {}", path);
}

}  // namespace dsec
