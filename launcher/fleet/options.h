#pragma once

#include <string>
#include <vector>

#include "launcher/fleet/placer/placer.h"
#include "launcher/http/client.h"

namespace dsec {

struct EtcdOptions {
  std::vector<std::string> urls;
  http::ClientOptions tls;
  std::string user;  // Empty if etcd asks for none.
  std::string password;
};

struct FleetOptions {
  EtcdOptions etcd;
  std::string name;
  // The same on every node.
  std::string token;
  // What vouches for other nodes' certificates.
  Path ca_file;
  // A node that dies is known to be lost within this.
  Duration lease{};
  PlacerOptions placement;

  // How long a node may say nothing. The rest of the lease is for etcd to notice, and for a probe.
  std::chrono::seconds silence() const {
    return std::chrono::floor<std::chrono::seconds>(lease) - std::chrono::seconds(3);
  }
};

}  // namespace dsec
