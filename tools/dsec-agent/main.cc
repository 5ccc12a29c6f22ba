// dsec-agent, an internal program. The server runs it to spawn containers and to jail QEMU, and a
// VM's kernel runs it as /init.

#include <unistd.h>

#include <cstdio>
#include <string_view>

#include "base/error.h"
#include "launcher/backends/vm/guest/supervisor.h"
#include "launcher/backends/vm/jail/jail.h"
#include "launcher/container/spawner.h"

int main(int argc, char** argv) {
  if (getpid() == 1 && std::string_view(argv[0]) == "/init") dsec::guest::RunSupervisor();
  if (argc > 4 && std::string_view(argv[1]) == "jail") {
    try {
      dsec::qemu::RunJailed({argv + 2, argv + argc});
    } catch (const std::exception& error) {
      std::fprintf(stderr, "dsec-agent: %s\n", error.what());
    }
    return 1;
  }
  if (argc != 2 || std::string_view(argv[1]) != "spawn") {
    std::fputs("dsec-agent: `dsec serve` starts this program; it has no use alone\n", stderr);
    return 2;
  }
  // Restart with no environment variables. Every container inherits our memory, and the server's
  // variables hold its secrets.
  if (environ[0] != nullptr) {
    char* none[] = {nullptr};
    execve(argv[0], argv, none);
    return 1;
  }
  return dsec::BestEffort(dsec::RunSpawner) ? 0 : 1;
}
