// Gives the RUN steps of one build a network of their own, as Docker does.
#pragma once

#include <string>
#include <vector>

namespace dsec {

// The internal subcommand of mkdsec-layer that calls BuildInPrivateNetwork(). That needs a process
// of its own, because a user other than root can make a network only in Buildah's user namespace.
constexpr const char* kPrivateNetworkSubcommand = "in-private-network";

// Runs `command`, a `buildah build` whose last word is the context, and returns its status. The
// steps reach what this machine does, except its loopback and the clouds' metadata services.
// Buildah itself stays in our network, so it can still pull from a registry on loopback.
int BuildInPrivateNetwork(std::vector<std::string> command);

}  // namespace dsec
