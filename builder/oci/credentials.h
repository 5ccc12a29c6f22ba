// Finds Docker's stored credentials for a registry, and parses the registry's login messages.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace dsec {

struct Credentials {
  // Reads Docker's config.json on each call, and runs the credential helper that it names, if any.
  static Credentials Find(const std::string& registry);

  std::string basic;           // USER:PASSWORD, in base64.
  std::string identity_token;  // Exchanged for a bearer token.
  std::string bearer_token;
  // Why no credentials could be read. This is not an error yet, since a public image needs none.
  std::string problem;

  bool empty() const { return basic.empty() && identity_token.empty() && bearer_token.empty(); }
};

// The first challenge of a WWW-Authenticate header. Names are in lower case.
struct Challenge {
  static Challenge Parse(std::string_view header);

  std::string scheme;
  std::map<std::string, std::string> parameters;
};

// Extracts the token from a token server's response.
std::string ParseToken(std::string_view body);

}  // namespace dsec
