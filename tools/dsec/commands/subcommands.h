// Declares the subcommands of `dsec`. Each function adds one, and is defined in a file of its own.
#pragma once

#include "tools/common/command_line.h"

namespace dsec {

void AddCommit(Command& program);
void AddConfig(Command& program);
void AddConsole(Command& program);
void AddCp(Command& program);
void AddCreate(Command& program);
void AddDoctor(Command& program);
void AddDrain(Command& program);
void AddExec(Command& program);
void AddFork(Command& program);
void AddLog(Command& program);
void AddMove(Command& program);
void AddNetwork(Command& program);
void AddNodes(Command& program);
void AddPause(Command& program);
void AddPort(Command& program);
void AddPrepareVm(Command& program);
void AddProfile(Command& program);
void AddPs(Command& program);
void AddResume(Command& program);
void AddRm(Command& program);
void AddRun(Command& program);
void AddServe(Command& program);
void AddToken(Command& program);

}  // namespace dsec
