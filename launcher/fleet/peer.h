// Calls to a node of the fleet, which may be this one.
#pragma once

#include <atomic>

#include "launcher/fleet/options.h"
#include "launcher/runtime/json.h"

namespace dsec {

// Every call between nodes has these.
constexpr const char* kProtocolHeader = "DSec-Protocol";
constexpr const char* kCallerHeader = "DSec-Node";

enum class Health {
  kAnswers,
  kSilent,  // It did not answer the last probe.
  kLost,    // It has also been without a lease.
};

// A call that gets no answer is kUnavailable, and an http::NotSentError if it never left. Safe for
// concurrent use.
class Peer {
 public:
  Peer(std::string name, std::string url, std::string caller, const FleetOptions& options);

  const std::string& name() const { return name_; }
  const std::string& url() const { return client_.url(); }

  // The roster sets these, and probes a peer that is doubted.
  std::atomic<Health> health = Health::kAnswers;
  std::atomic<bool> doubted = false;

  // It waits for as long as the peer's health is better than `give_up_at`. Any status is returned.
  std::unique_ptr<http::Response> Send(http::Request request, Health give_up_at);
  // A route under /fleet/. An error that it answers with is an http::StatusError.
  Json Call(const std::string& route, const Json& body, Health give_up_at = Health::kSilent);
  // Its report, whatever its health, or an error within two seconds.
  Json Probe();

  // The JSON of a response, or its error as an http::StatusError.
  static Json ReadAnswer(http::Response& response);

 private:
  void RequireHealth(Health give_up_at) const;
  void Sign(http::Request& request) const;

  const std::string name_;
  const std::string caller_;
  const std::string token_;
  const http::Client client_;
};

// The answer about a sandbox whose node is lost: 410.
[[noreturn]] void FailLost(const std::string& node, const std::string& sandbox);

}  // namespace dsec
