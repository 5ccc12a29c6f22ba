// The subcommands of mkdsec-layer. Each function adds one, and is defined in the file of that name.
#pragma once

#include "tools/common/command_line.h"

namespace dsec {

void AddBuild(Command program);
void AddCat(Command program);
void AddCompose(Command program);
void AddDiff(Command program);
void AddDu(Command program);
void AddExport(Command program);
void AddGc(Command program);
void AddImport(Command program);
void AddInPrivateNetwork(Command program);
void AddInspect(Command program);
void AddList(Command program);
void AddLs(Command program);
void AddPin(Command program);
void AddReplace(Command program);
void AddResolve(Command program);
void AddRm(Command program);
void AddTag(Command program);
void AddUsers(Command program);
void AddVerify(Command program);

}  // namespace dsec
