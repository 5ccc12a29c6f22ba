#include "layerstore/backends/aws_roles.h"

#include <arpa/inet.h>

#include <nlohmann/json.hpp>
#include <pugixml.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr const char* kInstanceEndpoint = "http://169.254.169.254";
constexpr const char* kInstanceEndpoint6 = "http://[fd00:ec2::254]";
constexpr const char* kTaskHost = "169.254.170.2";
// Off a cloud, nothing answers, and every anonymous command would wait for this long.
constexpr Duration kInstancePatience = std::chrono::seconds(1);
constexpr Duration kRolePatience = std::chrono::seconds(10);
constexpr size_t kMaxRoleAnswer = kMiB;

struct RoleAnswer {
  HttpResponse http;
  std::string body;
};

RoleAnswer AskForRole(HttpRequest request, const StoreVariables& variables) {
  request.follow_redirects = false;
  request.patience = std::min(request.patience, kRolePatience);
  RoleAnswer answer;
  answer.http =
      HttpClient(variables).Send(request, [&](const HttpResponse&, std::string_view piece) {
        return answer.body.append(piece).size() < kMaxRoleAnswer;
      });
  return answer;
}

// A link-local service cannot be reached through a proxy, and its secrets must not go to one.
RoleAnswer AskDirectly(const HttpRequest& request) {
  const std::map<std::string, std::string> no_proxy = {{"no_proxy", "*"}};
  return AskForRole(request, StoreVariables(no_proxy));
}

void RequireSuccess(const RoleAnswer& answer, const std::string& origin,
                    const std::string& reason = "") {
  if (answer.http.status == 200) return;
  const bool passes = answer.http.IsPassingFailure() || reason.starts_with("Throttling") ||
                      reason.starts_with("IDPCommunication");
  Fail(passes ? ErrorKind::kUnavailable : ErrorKind::kFailed, "cannot get credentials for {}: {}",
       origin,
       reason.empty() ? fmt::format("HTTP status {}", answer.http.status) : Printable(reason));
}

// `field` returns a field's text, or an empty string.
AwsCredentials CredentialsOf(const std::function<std::string(const char*)>& field,
                             const std::string& origin) {
  AwsCredentials found{.key = {field("AccessKeyId"), field("SecretAccessKey"),
                               FirstOf({field("SessionToken"), field("Token")})},
                       .origin = origin,
                       .is_fetched = true};
  if (found.key.id.empty() || found.key.secret.empty())
    Fail("the answer for {} has no AccessKeyId and SecretAccessKey", origin);
  const std::string expiration = field("Expiration");
  if (expiration.empty()) return found;
  std::tm time{};
  const char* rest = strptime(expiration.c_str(), "%Y-%m-%dT%H:%M:%S", &time);
  if (rest == nullptr) Fail("the answer for {} has an Expiration that is no time", origin);
  std::tm zone{};
  strptime(rest + std::strspn(rest, ".0123456789"), "%z", &zone);
  found.expires = timegm(&time) - zone.tm_gmtoff;
  return found;
}

AwsCredentials CredentialsInJson(const std::string& text, const std::string& origin) {
  auto object = nlohmann::json::parse(text, nullptr, false);
  if (!object.is_object()) Fail("the answer for {} is not a JSON object", origin);
  return CredentialsOf(
      [&](const char* name) {
        return object[name].is_string() ? object[name].get<std::string>() : "";
      },
      origin);
}

// Without TLS, a container's token may go only to this machine, or to the agents of ECS and EKS.
bool IsSafeForToken(const std::string& url) {
  if (url.starts_with("https://")) return true;
  const std::vector<std::string_view> parts = Split(url, '/');
  if (!url.starts_with("http://") || parts[2].find('@') != std::string_view::npos) return false;
  const std::string host(parts[2].ends_with(']') ? parts[2]
                                                 : parts[2].substr(0, parts[2].rfind(':')));
  in_addr address{};
  return (host.starts_with("127.") && inet_pton(AF_INET, host.c_str(), &address) == 1) ||
         host == "localhost" || host == "[::1]" || host == kTaskHost || host == "169.254.170.23" ||
         host == "[fd00:ec2::23]";
}

}  // namespace

AwsCredentials AwsRoles::FromProcess(const std::vector<std::string>& command,
                                     const std::string& origin) const {
  // A program that waits for input must not hold up a node's reads for ever.
  std::vector<std::string> limited = {"timeout", "60"};
  limited.insert(limited.end(), command.begin(), command.end());
  const CommandResult result = RunCommand(limited, {.variables = variables_.given()});
  if (result.status != 0) {
    Fail("the program for {} ended with status {}: {}", origin, result.status,
         Printable(Split(Trim(result.err), '\n').back().substr(0, 300)));
  }
  return CredentialsInJson(result.out, origin);
}

AwsCredentials AwsRoles::AskSts(const AwsProfile& role, std::map<std::string, std::string> form,
                                const AwsKey& source) const {
  form.insert({{"Version", "2011-06-15"},
               {"RoleArn", role["role_arn"]},
               {"RoleSessionName", FirstOf({role["role_session_name"], "dsec"})}});
  if (!role["duration_seconds"].empty()) form["DurationSeconds"] = role["duration_seconds"];
  std::string url = FirstOf({variables_["AWS_ENDPOINT_URL_STS"], variables_["AWS_ENDPOINT_URL"],
                             profile_["endpoint_url"],
                             fmt::format("https://sts.{}.amazonaws.com{}", region_,
                                         region_.starts_with("cn-") ? ".cn" : "")});
  if (!url.ends_with('/')) url += '/';
  HttpRequest request{.url = url,
                      .method = "POST",
                      .headers = {"content-type: application/x-www-form-urlencoded"},
                      .form = form};
  if (!source.id.empty()) SignRequest(request, source, {region_, "sts"});
  const std::string origin = fmt::format("the role {} of {}", role["role_arn"], role.origin);
  const RoleAnswer answer = AskForRole(request, variables_);
  pugi::xml_document document;
  document.load_string(answer.body.c_str());
  const pugi::xml_node error = document.first_child().child("Error");
  RequireSuccess(answer, origin,
                 error.empty() ? ""
                               : fmt::format("{} ({:.300})", error.child_value("Code"),
                                             error.child_value("Message")));
  const pugi::xml_node found =
      document.first_child().child((form["Action"] + "Result").c_str()).child("Credentials");
  return CredentialsOf([&](const char* name) { return found.child_value(name); }, origin);
}

AwsCredentials AwsRoles::AssumeRole(const AwsProfile& role, const AwsKey& source) const {
  std::map<std::string, std::string> form = {{"Action", "AssumeRole"}};
  if (!role["external_id"].empty()) form["ExternalId"] = role["external_id"];
  return AskSts(role, form, source);
}

// The file is read each time, since Kubernetes replaces the token in it.
AwsCredentials AwsRoles::FromWebIdentity(const AwsProfile& role) const {
  std::string token;
  try {
    token = Trim(ReadFile(role["web_identity_token_file"], kMaxRoleAnswer));
  } catch (const Error& error) {
    Fail("the token of {}: {}", role.origin, error.what());
  }
  return AskSts(role, {{"Action", "AssumeRoleWithWebIdentity"}, {"WebIdentityToken", token}}, {});
}

std::optional<AwsCredentials> AwsRoles::FromContainer() const {
  const std::string relative = variables_["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"];
  HttpRequest request{.url = relative.empty() ? variables_["AWS_CONTAINER_CREDENTIALS_FULL_URI"]
                                              : fmt::format("http://{}{}", kTaskHost, relative)};
  if (request.url.empty()) return std::nullopt;
  if (!IsSafeForToken(request.url))
    Fail("AWS_CONTAINER_CREDENTIALS_FULL_URI must be https, or name this machine or AWS's agent");
  const std::string file = variables_["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"];
  const std::string token = file.empty() ? variables_["AWS_CONTAINER_AUTHORIZATION_TOKEN"]
                                         : std::string(Trim(ReadTextFile(file, kMaxRoleAnswer)));
  if (!token.empty()) request.headers.push_back("Authorization: " + token);
  const std::string origin = "the container's role";
  const RoleAnswer answer = AskDirectly(request);
  RequireSuccess(answer, origin);
  return CredentialsInJson(answer.body, origin);
}

AwsCredentials AwsRoles::FromInstance() const {
  if (strcasecmp(variables_[kNoInstanceVariable].c_str(), "true") == 0)
    return {.origin = "the instance lookup is switched off"};
  const std::string mode = FirstOf({variables_["AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE"],
                                    profile_["ec2_metadata_service_endpoint_mode"]});
  std::string endpoint = FirstOf(
      {variables_["AWS_EC2_METADATA_SERVICE_ENDPOINT"], profile_["ec2_metadata_service_endpoint"],
       strcasecmp(mode.c_str(), "ipv6") == 0 ? kInstanceEndpoint6 : kInstanceEndpoint});
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  const std::string origin = "the instance's role";
  HttpRequest request{.url = endpoint + "/latest/meta-data/iam/security-credentials/",
                      .patience = kInstancePatience};
  RoleAnswer roles;
  try {
    const RoleAnswer token = AskDirectly({.url = endpoint + "/latest/api/token",
                                          .method = "PUT",
                                          .headers = {"x-aws-ec2-metadata-token-ttl-seconds: 60"},
                                          .patience = kInstancePatience});
    // The first version of the service has no tokens.
    if (token.http.status == 200)
      request.headers = {"x-aws-ec2-metadata-token: " + std::string(Trim(token.body))};
    roles = AskDirectly(request);
  } catch (const Error& error) {
    return {.origin = fmt::format("the instance lookup failed: {}", error.what()),
            .is_fetched = true};
  }
  if (roles.http.status != 200 && !roles.http.IsPassingFailure())
    return {.origin = "the instance has no role", .is_fetched = true};
  RequireSuccess(roles, origin);
  request.url += Trim(Split(roles.body, '\n').front());
  const RoleAnswer answer = AskDirectly(request);
  RequireSuccess(answer, origin);
  return CredentialsInJson(answer.body, origin);
}

}  // namespace dsec
