// The settings of a node that is in a fleet.
#pragma once

#include <string>
#include <vector>

#include "launcher/fleet/placer/placer.h"
#include "launcher/http/client.h"

namespace dsec {

struct EtcdOptions {
  std::vector<std::string> urls;
  http::ClientOptions tls;
  std::string user;  // Empty if etcd needs no login.
  std::string password;
};

struct FleetOptions {
  EtcdOptions etcd;
  std::string name;
  // The token that all nodes of the fleet share.
  std::string token;
  // The CA certificates that verify other nodes.
  Path ca_file;
  // The fleet declares a dead node lost within this time.
  Duration lease{};
  PlacerOptions placement;

  // How long a node may stay silent. The remaining 3 s of `lease` are for etcd to notice the
  // expiry, and for one probe.
  std::chrono::seconds silence() const {
    return std::chrono::floor<std::chrono::seconds>(lease) - std::chrono::seconds(3);
  }
};

}  // namespace dsec
