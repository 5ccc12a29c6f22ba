#include "layerstore/core/store_address.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/fd.h"
#include "base/text.h"
#include "layerstore/core/codec.h"

namespace dsec {
namespace {

using VariableMap = std::map<std::string, std::string>;

constexpr const char* kAwsVariables[] = {"AWS_ACCESS_KEY_ID",
                                         "AWS_CONFIG_FILE",
                                         "AWS_CONTAINER_AUTHORIZATION_TOKEN",
                                         "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
                                         "AWS_CONTAINER_CREDENTIALS_FULL_URI",
                                         "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
                                         "AWS_DEFAULT_REGION",
                                         "AWS_EC2_METADATA_SERVICE_ENDPOINT",
                                         "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
                                         "AWS_ENDPOINT_URL",
                                         "AWS_ENDPOINT_URL_S3",
                                         "AWS_ENDPOINT_URL_STS",
                                         "AWS_PROFILE",
                                         "AWS_REGION",
                                         "AWS_ROLE_ARN",
                                         "AWS_ROLE_SESSION_NAME",
                                         "AWS_SECRET_ACCESS_KEY",
                                         "AWS_SESSION_TOKEN",
                                         "AWS_SHARED_CREDENTIALS_FILE",
                                         "AWS_WEB_IDENTITY_TOKEN_FILE"};
constexpr const char* kHttpVariables[] = {
    "ALL_PROXY",     "CURL_CA_BUNDLE", "HTTPS_PROXY", "NETRC",       "NO_PROXY",
    "SSL_CERT_FILE", "all_proxy",      "http_proxy",  "https_proxy", "no_proxy"};
// The variables that name a file, each with the file's default path under HOME.
constexpr std::pair<const char*, const char*> kFileVariables[] = {
    {"AWS_CONFIG_FILE", "/.aws/config"},
    {"AWS_SHARED_CREDENTIALS_FILE", "/.aws/credentials"},
    {"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", nullptr},
    {"AWS_WEB_IDENTITY_TOKEN_FILE", nullptr},
    {"CURL_CA_BUNDLE", nullptr},
    {"NETRC", "/.netrc"},
    {"SSL_CERT_FILE", nullptr}};

// Returns this process's variables for an address. For any that are left out, the daemon uses its
// own, which the service's operator has set.
VariableMap OwnVariables(bool for_s3) {
  const StoreVariables own;
  VariableMap found;
  for (const char* name : kAwsVariables) found[name] = own[name];
  for (const char* name : kHttpVariables) found[name] = own[name];
  for (const auto& [name, in_home] : kFileVariables) {
    std::string& file = found[name];
    if (!file.empty()) {
      file = std::filesystem::absolute(file);
    } else if (in_home != nullptr && access((own["HOME"] + in_home).c_str(), F_OK) == 0) {
      file = own["HOME"] + in_home;
    }
  }
  // The AWS variables are passed all together or not at all, because one user's key must never be
  // sent to another user's server.
  const bool with_aws = for_s3 && std::ranges::any_of(kAwsVariables, [&](const char* name) {
                          return !found[name].empty();
                        });
  std::erase_if(found, [&](const auto& variable) {
    return variable.first.starts_with("AWS_") ? !with_aws : variable.second.empty();
  });
  if (with_aws) found["HOME"] = own["HOME"];
  // Either side may switch the lookup off, and that alone is no setting of a store.
  if (for_s3 && !own[kNoInstanceVariable].empty())
    found[kNoInstanceVariable] = own[kNoInstanceVariable];
  return found;
}

}  // namespace

std::string StoreVariables::operator[](const std::string& name) const {
  if (const auto found = given_.find(name); found != given_.end()) return found->second;
  const char* value = std::getenv(name.c_str());
  return std::string(Trim(value != nullptr ? value : ""));
}

std::string StoreVariables::FirstOf(std::initializer_list<const char*> names) const {
  for (const char* name : names) {
    if (std::string value = (*this)[name]; !value.empty()) return value;
  }
  return "";
}

StoreAddress StoreAddress::Parse(std::string_view address) {
  const size_t end = address.find('\0');
  if (end == std::string_view::npos) return {std::string(address)};
  return {std::string(address.substr(0, end)),
          StoreVariables(DecodeFields<VariableMap>(address.substr(end + 1), "store's address"))};
}

std::string AddressOf(const std::string& location) {
  if (location.starts_with('/')) return location;
  return location + '\0' + EncodeFields(OwnVariables(location.starts_with("s3://")));
}

std::vector<std::string> AddressesOf(const std::vector<std::string>& locations) {
  std::vector<std::string> addresses(locations.size());
  std::ranges::transform(locations, addresses.begin(), AddressOf);
  return addresses;
}

std::map<std::string, std::string> WithoutStoreVariables() {
  VariableMap blank = {{"HOME", "/"}};
  for (const char* name : kAwsVariables) blank[name] = "";
  for (const char* name : kHttpVariables) blank[name] = "";
  return blank;
}

std::string EncodeParentStores(const std::vector<std::string>& locations) {
  return ToHex(EncodeFields(locations));
}

std::vector<std::string> DecodeParentStores(std::string_view value) {
  return DecodeFields<std::vector<std::string>>(FromHex(value).value_or(""), "list of stores");
}

}  // namespace dsec
