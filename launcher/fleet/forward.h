// Forwards a client's request to another node, and relays the answer back.
#pragma once

#include "launcher/api/request.h"
#include "launcher/fleet/peer.h"

namespace dsec {

// Returns how many nodes have already forwarded the request.
uint64_t HopsOf(const Request& request);

// Builds a request with the same method, target and project, but no body.
http::Request CopyForForwarding(const Request& request);

// Adds this node's load to its answer to another node. That figure is fresher than etcd's.
void AttachLoad(const Request& request);
void NoteAttachedLoad(const http::Response& response, const Peer& peer, Placer& placer);

void RelayAnswer(http::Response& response, http::Exchange& client);

// Forwards the whole exchange, including bodies, streams and upgraded connections. Throws 502 if no
// answer comes and the request may have arrived.
void Forward(Request& request, Peer& peer, Placer& placer);
[[noreturn]] void FailWithUnknownOutcome(const Peer& peer, const Error& cause);

}  // namespace dsec
