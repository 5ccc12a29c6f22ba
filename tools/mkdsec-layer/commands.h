// Each adds one subcommand of mkdsec-layer, and has a file of its own.
#pragma once

#include "tools/common/command_line.h"

namespace dsec {

void AddBuild(Command program);
void AddCompose(Command program);
void AddImport(Command program);
void AddInspect(Command program);
void AddList(Command program);
void AddResolve(Command program);

}  // namespace dsec
