#include "tools/dsec/client/sandboxes.h"
#include "tools/dsec/commands/subcommands.h"

namespace dsec {

void AddResume(Command& program) {
  DefineAction(program.Subcommand("resume", "Let paused sandboxes run on"), "resume");
}

}  // namespace dsec
