// The routes that ask every node and merge the answers.
#pragma once

#include "launcher/api/request.h"
#include "launcher/fleet/key_index.h"

namespace dsec {

void ListEverywhere(Request& request, FleetView& view, KeyIndex& keys);
void ActOnJobEverywhere(Request& request, FleetView& view);
void SumUses(Request& request, FleetView& view);
void ListNodes(Request& request, FleetView& view);

}  // namespace dsec
