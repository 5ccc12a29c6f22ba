// The routes that ask every node, and join the answers.
#pragma once

#include "launcher/api/request.h"
#include "launcher/fleet/key_registry.h"

namespace dsec {

void ListEverywhere(Request& request, FleetView& view, KeyRegistry& keys);
void ActOnJobEverywhere(Request& request, FleetView& view);
void SumUses(Request& request, FleetView& view);
void ListNodes(Request& request, FleetView& view);

}  // namespace dsec
