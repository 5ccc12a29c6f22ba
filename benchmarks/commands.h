// The subcommands of dsec-bench.
#pragma once

#include "tools/common/command_line.h"

namespace dsec {

void DefineReference(Command program);
void DefineServe(Command program);

}  // namespace dsec
