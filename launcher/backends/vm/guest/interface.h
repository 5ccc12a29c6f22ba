// Sets up the guest's network interface.
#pragma once

namespace dsec::guest {

// Moves eth0 into the network namespace of the process `pidfd`, and gives it the addresses in
// protocol.h.
void BringInterfaceUp(int pidfd);

}  // namespace dsec::guest
