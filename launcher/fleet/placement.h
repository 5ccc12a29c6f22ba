#pragma once

#include "launcher/api/request.h"
#include "launcher/fleet/cloud_layers.h"
#include "launcher/fleet/key_index.h"

namespace dsec {

// Both ends of a create or a call in a fleet. Safe for concurrent use.
class Placement {
 public:
  Placement(ApiContext& context, FleetView& view, Placer& placer, KeyIndex& keys);

  // From a client: offers it to one node after another.
  void Place(Request& request);
  // From another node: serves it, or refuses so that the next is asked.
  void Take(Request& request);

 private:
  // Returns why it was refused, or nothing once the client has its answer.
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
