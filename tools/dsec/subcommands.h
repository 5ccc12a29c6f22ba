// Each adds one subcommand to the program, and has a file of its own.
#pragma once

#include "tools/common/command_line.h"

namespace dsec {

void AddConfig(Command& program);
void AddDoctor(Command& program);
void AddProfile(Command& program);
void AddRun(Command& program);
void AddServe(Command& program);

}  // namespace dsec
