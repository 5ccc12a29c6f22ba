#include "builder/oci/credentials.h"

#include <nlohmann/json.hpp>

#include "base/encoding/base64.h"
#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "builder/oci/documents.h"
#include "builder/oci/json.h"
#include "builder/oci/reference.h"

namespace dsec {
namespace {

using nlohmann::json;

std::string EncodeBasicAuth(const std::string& user, const std::string& password) {
  return ToBase64(user + ":" + password);
}

std::optional<Path> ConfigPath() {
  for (const auto& [variable, rest] :
       {std::pair{"DOCKER_CONFIG", "config.json"}, {"HOME", ".docker/config.json"}}) {
    const char* directory = std::getenv(variable);
    if (directory != nullptr && *directory != '\0') return Path(directory) / rest;
  }
  return std::nullopt;
}

// Finds the registry's key in a table of config.json. Keys are host names, or URLs if an older
// Docker wrote them.
std::string KeyFor(const json& table, const std::string& registry) {
  if (table.contains(LoginName(registry))) return LoginName(registry);
  for (const auto& entry : table.items()) {
    std::string_view host = entry.key();
    if (const size_t end = host.find("://"); end != std::string_view::npos) {
      host.remove_prefix(end + 3);
      host = host.substr(0, host.find('/'));
    }
    if (CanonicalRegistry(host) == registry) return entry.key();
  }
  return registry;
}

Credentials FromEntry(const json& entry) {
  Credentials found{.identity_token = TextAt(entry, "identitytoken"),
                    .bearer_token = TextAt(entry, "registrytoken")};
  // base64(1) wraps long lines.
  found.basic = TextAt(entry, "auth");
  std::erase_if(found.basic, [](char c) { return c == '\n' || c == '\r'; });
  if (const std::string user = TextAt(entry, "username"); found.basic.empty() && !user.empty()) {
    found.basic = EncodeBasicAuth(user, TextAt(entry, "password"));
  }
  return found;
}

Credentials FromHelper(const std::string& helper, const std::string& registry) {
  const std::string program = "docker-credential-" + helper;
  try {
    if (helper.find('/') != std::string::npos || !FindOnPath(program)) Fail("it is not on PATH");
    const CommandResult result = RunCommand({program, "get"}, {}, LoginName(registry));
    if (result.status != 0) {
      if (result.out.find("credentials not found") != std::string::npos) return {};
      Fail("the helper exited with status {}", result.status);
    }
    const json answer = ParseJson(result.out);
    const std::string user = TextAt(answer, "Username");
    const std::string secret = TextAt(answer, "Secret");
    if (secret.empty()) return {};
    if (user == "<token>") return {.identity_token = secret};
    return {.basic = EncodeBasicAuth(user, secret)};
  } catch (const Error& error) {
    return {.problem = error.Within(program).what()};
  }
}

}  // namespace

Credentials Credentials::Find(const std::string& registry) {
  const std::optional<Path> path = ConfigPath();
  if (!path) return {};
  try {
    const std::string text = DecodeTextFile(ReadFileIfExists(*path, kMaxDocumentSize).value_or(""));
    if (Trim(text).empty()) return {};
    const json config = ParseJson(text);
    const json& helpers = ObjectAt(config, "credHelpers");
    const std::string key = KeyFor(helpers, registry);
    const std::string helper =
        helpers.contains(key) ? TextAt(helpers, key) : TextAt(config, "credsStore");
    Credentials helped = helper.empty() ? Credentials{} : FromHelper(helper, registry);
    if (!helped.empty()) return helped;
    const json& auths = ObjectAt(config, "auths");
    Credentials stored = FromEntry(ObjectAt(auths, KeyFor(auths, registry)));
    stored.problem = helped.problem;
    return stored;
  } catch (const Error& error) {
    return {.problem = error.Within(*path).what()};
  }
}

Challenge Challenge::Parse(std::string_view header) {
  const size_t space = std::min(header.find(' '), header.size());
  Challenge challenge{.scheme = LowerCase(header.substr(0, space))};
  std::string name;
  std::string word;
  bool quoted = false;
  for (size_t i = space; i <= header.size(); ++i) {
    const char c = i < header.size() ? header[i] : ',';
    if (c == '"') {
      quoted = !quoted;
    } else if (quoted) {
      word += c == '\\' && i + 1 < header.size() ? header[++i] : c;
    } else if (c == '=' && name.empty()) {
      name = LowerCase(std::exchange(word, {}));
    } else if (c == ',') {
      challenge.parameters.emplace(std::exchange(name, {}), std::exchange(word, {}));
    } else if (c != ' ' && c != '\t') {
      word += c;
    }
  }
  return challenge;
}

std::string ParseToken(std::string_view body) {
  const json answer = ParseJson(body);
  for (const char* key : {"token", "access_token"}) {
    if (std::string token = TextAt(answer, key); !token.empty()) return token;
  }
  Fail(ErrorKind::kDamaged, "the response holds no token");
}

}  // namespace dsec
