// Each adds one subcommand of mkdsec-layer, and has a file of its own.
#pragma once

#include "tools/common/command_line.h"

namespace dsec {

void AddBuild(Command program);
void AddCat(Command program);
void AddCompose(Command program);
void AddDiff(Command program);
void AddExport(Command program);
void AddImport(Command program);
void AddInspect(Command program);
void AddList(Command program);
void AddLs(Command program);
void AddResolve(Command program);
void AddTag(Command program);

}  // namespace dsec
