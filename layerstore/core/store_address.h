// Lets one process name a store to another. The meaning of a store's location depends on variables
// such as AWS_ENDPOINT_URL, so an address is a location together with those variables. An address
// may hold secrets.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace dsec {

// Set to "true", this keeps a program from asking a cloud's metadata service for credentials.
constexpr const char* kNoInstanceVariable = "AWS_EC2_METADATA_DISABLED";

// The environment variables that select a store's server and credentials.
class StoreVariables {
 public:
  StoreVariables() = default;
  explicit StoreVariables(std::map<std::string, std::string> given) : given_(std::move(given)) {}

  // Returns the given value, or else this process's own. Returns an empty string if neither is set.
  std::string operator[](const std::string& name) const;
  // Returns the value of the first of `names` that is set.
  std::string FirstOf(std::initializer_list<const char*> names) const;
  const std::map<std::string, std::string>& given() const { return given_; }

 private:
  std::map<std::string, std::string> given_;
};

struct StoreAddress {
  std::string location;
  StoreVariables variables;

  // A bare location is an address too.
  static StoreAddress Parse(std::string_view address);
};

// These make addresses from locations and this process's variables.
std::string AddressOf(const std::string& location);
std::vector<std::string> AddressesOf(const std::vector<std::string>& locations);

// Returns variables that hide this process's servers and keys from a child process.
std::map<std::string, std::string> WithoutStoreVariables();

// A child process gets its parent's stores in this variable. A location may hold a password, and a
// command line can be read by every user.
constexpr const char* kParentStoresVariable = "DSEC_PARENT_STORES";
std::string EncodeParentStores(const std::vector<std::string>& locations);
std::vector<std::string> DecodeParentStores(std::string_view value);

}  // namespace dsec
