// Sends each new sandbox to a node that has room for it.
#pragma once

#include "launcher/api/request.h"
#include "launcher/fleet/cloud_layers.h"
#include "launcher/fleet/key_index.h"

namespace dsec {

// Handles a create or an FnCall request in a fleet, both on the node that the client contacted and
// on the node that is chosen to run it. Safe for concurrent use.
class Placement {
 public:
  Placement(ApiContext& context, FleetView& view, Placer& placer, KeyIndex& keys);

  // Handles a client's request, by offering it to one node after another.
  void Place(Request& request);
  // Handles another node's offer. It serves the request, or refuses so that the next node is asked.
  void Take(Request& request);

 private:
  // Returns the node's reason for refusing, or nothing if the client has been answered.
  std::optional<std::string> Offer(Request& request, const SandboxSpec& spec,
                                   const Placer::Pick& pick, const std::string& layers_digest,
                                   Placer::Demand& demand);

  ApiContext& context_;
  FleetView& view_;
  Placer& placer_;
  KeyIndex& keys_;
  std::optional<CloudLayers> cloud_layers_;
};

}  // namespace dsec
