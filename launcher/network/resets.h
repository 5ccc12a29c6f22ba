// Debian 12's pasta refuses a connection with a reset that lacks the ACK flag. The sandbox must
// ignore that, and would wait two minutes for each connection that is denied, or to a closed port.
#pragma once

namespace dsec::network {

// Sets the flag on resets that arrive at `interface` in that network namespace, while it exists.
void RepairResets(int network_namespace, const char* interface);

}  // namespace dsec::network
