// What a store's location means depends on its user's variables, such as AWS_ENDPOINT_URL. So one
// process names a store to another by an address, which is the location with those variables. An
// address holds secrets.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace dsec {

// The variables that say where a store is, and who we are there.
class StoreVariables {
 public:
  StoreVariables() = default;
  explicit StoreVariables(std::map<std::string, std::string> given) : given_(std::move(given)) {}

  // As it was given, or else this process's own. Empty if it is not set.
  std::string operator[](const std::string& name) const;
  // The first of them that is set.
  std::string FirstOf(std::initializer_list<const char*> names) const;

 private:
  std::map<std::string, std::string> given_;
};

struct StoreAddress {
  std::string location;
  StoreVariables variables;

  // A bare location is an address too.
  static StoreAddress Parse(std::string_view address);
};

// What the locations mean to this process, as addresses.
std::string AddressOf(const std::string& location);
std::vector<std::string> AddressesOf(const std::vector<std::string>& locations);

// Variables for a child that must learn nothing of this process's servers and keys.
std::map<std::string, std::string> WithoutStoreVariables();

// A location may hold a password, and every user can read a command line. So a child gets its
// parent's stores in this variable.
constexpr const char* kParentStoresVariable = "DSEC_PARENT_STORES";
std::string EncodeParentStores(const std::vector<std::string>& locations);
std::vector<std::string> DecodeParentStores(std::string_view value);

}  // namespace dsec
