// The subcommands of dsec-bench.
#pragma once

#include "tools/common/command_line.h"

namespace dsec {

constexpr const char* kShapeHelp =
    "near (the default), far, or a latency and the bytes in a second: 5ms,250M";

void DefineCheckStore(Command program);
void DefineCompare(Command program);
void DefineEngines(Command program);
void DefineTasks(Command program);
void DefineReference(Command program);
void DefineServe(Command program);
void DefineSoak(Command program);

}  // namespace dsec
