// Finds credentials in the order that AWS's own tools do, and renews them. No distribution that we
// build on has AWS's C libraries.
#pragma once

#include <mutex>

#include "base/error.h"
#include "layerstore/backends/aws_roles.h"

namespace dsec {

// `profile` is the one in the store's address, if any, and then counts for more than the variables.
AwsCredentials FindCredentials(const std::string& profile, const std::string& region,
                               const StoreVariables& variables);

// Safe for concurrent use.
class CredentialCache {
 public:
  using Finder = std::function<AwsCredentials()>;

  // Calls `find` if the credentials are about to expire, or were `refused`. While the old ones are
  // valid, only one caller waits for that, and a failure leaves them in use.
  AwsCredentials Get(const Finder& find, bool refused = false);

 private:
  bool IsDue(bool refused) const;

  std::mutex finding_;
  std::mutex mutex_;  // Guards all below.
  std::optional<AwsCredentials> current_;
  std::optional<Error> failure_;  // Of the last attempt, if it left no valid credentials.
  Clock::time_point found_at_;
  int64_t renew_at_ = 0;
};

}  // namespace dsec
