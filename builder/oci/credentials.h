// What logging in to a registry takes: Docker's stored credentials, and the words of the exchange.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace dsec {

struct Credentials {
  // Reads Docker's config.json afresh, and runs the credential helper that it names, if any.
  static Credentials Find(const std::string& registry);

  std::string basic;           // USER:PASSWORD, in base64.
  std::string identity_token;  // To trade for a bearer token.
  std::string bearer_token;
  // Why the search failed. It is no error yet, since a public image needs no credentials.
  std::string problem;

  bool empty() const { return basic.empty() && identity_token.empty() && bearer_token.empty(); }
};

// The first challenge of a WWW-Authenticate header. Names are in lower case.
struct Challenge {
  static Challenge Parse(std::string_view header);

  std::string scheme;
  std::map<std::string, std::string> parameters;
};

// The token in a token server's answer.
std::string ParseToken(std::string_view body);

}  // namespace dsec
