// Makes calls to one node of the fleet, which may be this node.
#pragma once

#include <atomic>

#include "launcher/fleet/options.h"
#include "launcher/runtime/json.h"

namespace dsec {

// Every call between nodes carries these headers.
constexpr const char* kProtocolHeader = "DSec-Protocol";
constexpr const char* kCallerHeader = "DSec-Node";

enum class Health {
  kAnswers,
  kSilent,  // It did not answer the last probe.
  kLost,    // It is silent, and its lease has also ended.
};

// A call that gets no answer throws kUnavailable. The error is an http::NotSentError if the request
// was never sent. Safe for concurrent use.
class Peer {
 public:
  Peer(std::string name, std::string url, std::string caller, const FleetOptions& options);

  const std::string& name() const { return name_; }
  const std::string& url() const { return client_.url(); }

  // FleetView sets `health`. A slow or failed call sets `doubted`, which makes FleetView probe the
  // peer.
  std::atomic<Health> health = Health::kAnswers;
  std::atomic<bool> doubted = false;

  // Sends a request, and waits until the peer answers or its health falls to `give_up_at`. Returns
  // the response, whatever its status.
  std::unique_ptr<http::Response> Send(http::Request request, Health give_up_at);
  // Calls a route under /fleet/. An error response is thrown as an http::StatusError.
  Json Call(const std::string& route, const Json& body, Health give_up_at = Health::kSilent);
  // Returns the peer's report, whatever its health, or throws within two seconds.
  Json Probe();

  // Returns the JSON body of a response, or throws its error as an http::StatusError.
  static Json ReadAnswer(http::Response& response);

 private:
  void RequireHealth(Health give_up_at) const;
  void Sign(http::Request& request) const;

  const std::string name_;
  const std::string caller_;
  const std::string token_;
  const http::Client client_;
};

// Throws 410, the answer about a sandbox whose node is lost.
[[noreturn]] void FailLost(const std::string& node, const std::string& sandbox);

}  // namespace dsec
