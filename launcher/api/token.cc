#include "launcher/api/token.h"

#include <strings.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "layerstore/format/sha256.h"

namespace dsec {

std::string LoadOrMakeToken(const Path& file) {
  std::string token(Trim(ReadTextFile(file, 4096)));
  if (!token.empty()) return token;
  token = RandomHex(24);
  const Fd made = Open(file, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  WriteAll(made.get(), token + "\n", file.native());
  Check(fsync(made.get()), "cannot write {}", file.native());
  return token;
}

Caller Authenticate(const http::Exchange& exchange, const std::string& token, Projects& projects) {
  const std::optional<std::string> authorization = exchange.Header("Authorization");
  constexpr std::string_view kScheme = "Bearer ";
  if (!authorization || strncasecmp(authorization->c_str(), kScheme.data(), kScheme.size()) != 0) {
    throw http::StatusError(401,
                            "there is no token; set DSEC_TOKEN, or send Authorization: Bearer");
  }
  const std::string_view given = Trim(std::string_view(*authorization).substr(kScheme.size()));
  // Compare hashes, so that the time taken reveals nothing about the token.
  if (Sha256(given) == Sha256(token)) {
    std::string project = exchange.Header(kProjectHeader).value_or(kOperator);
    if (project != kOperator) CheckName(project, "a project");
    return {std::move(project), true};
  }
  if (auto project = projects.FindToken(given)) return {std::move(*project)};
  throw http::StatusError(401, "the token is wrong; set DSEC_TOKEN to the server's or a project's");
}

}  // namespace dsec
