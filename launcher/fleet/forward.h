// Passing a client's request on to another node, and the answer back.
#pragma once

#include "launcher/api/request.h"
#include "launcher/fleet/peer.h"

namespace dsec {

// How many nodes have passed a request on.
uint64_t HopsOf(const Request& request);

// The same method and target, for the same project, with no body.
http::Request Reissue(const Request& request);

// Every answer to another node says how full this one is, which is fresher than what etcd has.
void AttachLoad(const Request& request);
void NoteAttachedLoad(const http::Response& response, const Peer& peer, Placer& placer);

void RelayAnswer(http::Response& response, http::Exchange& client);

// All of it, with bodies, streams and upgraded connections. If the request may have arrived and no
// answer comes, that is 502.
void Forward(Request& request, Peer& peer, Placer& placer);
[[noreturn]] void FailInDoubt(const Peer& peer, const Error& cause);

}  // namespace dsec
