#include "tools/dsec/client/sandboxes.h"
#include "tools/dsec/commands/subcommands.h"

namespace dsec {

void AddRm(Command& program) {
  DefineAction(program.Subcommand("rm", "End sandboxes, and discard their disks"), "remove");
}

}  // namespace dsec
