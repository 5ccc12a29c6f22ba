// The server starts this program. It is not for users.

#include <unistd.h>

#include <cstdio>
#include <string_view>

#include "base/error.h"
#include "launcher/container/spawner.h"

int main(int argc, char** argv) {
  if (argc != 2 || std::string_view(argv[1]) != "spawn") {
    std::fputs("dsec-agent: `dsec serve` starts this program; it has no use alone\n", stderr);
    return 2;
  }
  // Every container inherits our memory, and the server's variables hold its secrets.
  if (environ[0] != nullptr) {
    char* none[] = {nullptr};
    execve(argv[0], argv, none);
    return 1;
  }
  return dsec::BestEffort(dsec::RunSpawner) ? 0 : 1;
}
