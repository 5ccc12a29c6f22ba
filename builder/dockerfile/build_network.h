// Gives one build of a Dockerfile a network of its own.
#pragma once

#include <string>
#include <vector>

namespace dsec {

// The internal subcommand of mkdsec-layer that calls BuildInPrivateNetwork(). That needs a process
// of its own, because a user other than root can make a network only in Buildah's user namespace.
constexpr const char* kPrivateNetworkSubcommand = "in-private-network";

// Runs `command`, a `buildah build` whose last word is the context, and returns its status. The
// build reaches what this machine does, except its loopback and the clouds' metadata services.
// With `only_steps`, Buildah itself, which downloads for FROM and ADD, stays in our network.
int BuildInPrivateNetwork(std::vector<std::string> command, bool only_steps);

}  // namespace dsec
