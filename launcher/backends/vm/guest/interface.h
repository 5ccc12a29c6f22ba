#pragma once

namespace dsec::guest {

// Hands eth0 to the network namespace of the process `pidfd`, with protocol.h's addresses.
void BringInterfaceUp(int pidfd);

}  // namespace dsec::guest
