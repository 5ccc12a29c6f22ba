// Gets temporary credentials from the services and programs that hand them out. A failure that may
// pass throws kUnavailable. No message has a secret in it.
#pragma once

#include "layerstore/backends/aws_profile.h"
#include "layerstore/backends/aws_signature.h"

namespace dsec {

struct AwsCredentials {
  AwsKey key;
  std::string origin;       // Where the key came from, or why there is none.
  int64_t expires = 0;      // Unix seconds, or 0 for a key that does not.
  bool is_fetched = false;  // Whether finding them took more than reading files.
};

class AwsRoles {
 public:
  // `profile` is the one that the user chose. The arguments must outlive this object.
  AwsRoles(const StoreVariables& variables, const AwsProfile& profile, const std::string& region)
      : variables_(variables), profile_(profile), region_(region) {}

  AwsCredentials FromProcess(const std::vector<std::string>& command,
                             const std::string& origin) const;
  // `role` has the keys of a profile, such as role_arn.
  AwsCredentials AssumeRole(const AwsProfile& role, const AwsKey& source) const;
  AwsCredentials FromWebIdentity(const AwsProfile& role) const;
  // Returns nothing unless the variables name a container's endpoint.
  std::optional<AwsCredentials> FromContainer() const;
  // Returns no key if the lookup is switched off, or if this is no instance with a role.
  AwsCredentials FromInstance() const;

 private:
  AwsCredentials AskSts(const AwsProfile& role, std::map<std::string, std::string> form,
                        const AwsKey& source) const;

  const StoreVariables& variables_;
  const AwsProfile& profile_;
  const std::string& region_;
};

}  // namespace dsec
