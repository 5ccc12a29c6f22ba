// The routes that ask every node, and join the answers.
#pragma once

#include "launcher/fleet/key_registry.h"
#include "launcher/server/request.h"

namespace dsec {

void ListEverywhere(Request& request, Roster& roster, KeyRegistry& keys);
void ActOnJobEverywhere(Request& request, Roster& roster);
void SumUses(Request& request, Roster& roster);
void ListNodes(Request& request, Roster& roster);

}  // namespace dsec
