#include "tools/dsec/client/sandboxes.h"
#include "tools/dsec/commands/subcommands.h"

namespace dsec {

void AddPause(Command& program) {
  DefineAction(
      program.Subcommand("pause", "Freeze sandboxes or save VMs, and reclaim their memory"),
      "pause");
}

}  // namespace dsec
