#include "layerstore/backends/aws_credentials.h"

#include <algorithm>
#include <set>

#include "base/process.h"

namespace dsec {
namespace {

// Files are read again this often, so a rotated key is usually in use before the old one is
// refused.
constexpr int64_t kRereadSeconds = 300;
constexpr int64_t kRetrySeconds = 10;
// However many requests fail, a service that hands out credentials is asked at most this often.
constexpr Duration kBetweenFetches = std::chrono::seconds(1);

class CredentialChain {
 public:
  CredentialChain(const std::string& profile, const std::string& region,
                  const StoreVariables& variables)
      : variables_(variables),
        profile_(AwsProfile::Read(profile, variables)),
        roles_(variables, profile_, region) {}

  AwsCredentials Find(bool with_variables) {
    if (with_variables) {
      if (auto found = FromVariables()) return *found;
      if (profile_["role_arn"].empty() && !variables_["AWS_WEB_IDENTITY_TOKEN_FILE"].empty()) {
        if (variables_["AWS_ROLE_ARN"].empty())
          Fail("AWS_WEB_IDENTITY_TOKEN_FILE is set; set AWS_ROLE_ARN too");
        return roles_.FromWebIdentity(
            {.origin = "AWS_ROLE_ARN",
             .values = {{"role_arn", variables_["AWS_ROLE_ARN"]},
                        {"role_session_name", variables_["AWS_ROLE_SESSION_NAME"]},
                        {"web_identity_token_file", variables_["AWS_WEB_IDENTITY_TOKEN_FILE"]}}});
      }
    }
    if (auto found = FromProfile(profile_)) return *found;
    if (auto found = roles_.FromContainer()) return *found;
    return roles_.FromInstance();
  }

 private:
  static std::optional<AwsCredentials> FromKey(const AwsKey& key, const std::string& origin) {
    if (key.id.empty() != key.secret.empty())
      Fail("only half of a key is in {}; give both its id and its secret", origin);
    return key.id.empty() ? std::nullopt : std::optional(AwsCredentials{key, origin});
  }

  static std::optional<AwsCredentials> KeyIn(const AwsProfile& profile) {
    return FromKey({profile["aws_access_key_id"], profile["aws_secret_access_key"],
                    profile["aws_session_token"]},
                   profile.origin);
  }

  std::optional<AwsCredentials> FromVariables() const {
    if (variables_["AWS_ACCESS_KEY_ID"].empty()) return std::nullopt;
    return FromKey({variables_["AWS_ACCESS_KEY_ID"], variables_["AWS_SECRET_ACCESS_KEY"],
                    variables_["AWS_SESSION_TOKEN"]},
                   "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }

  std::optional<AwsCredentials> FromProfile(const AwsProfile& profile) {
    if (!visited_.insert(profile.name).second)
      Fail("source_profile leads in a circle through {}", profile.origin);
    // A login that a person made is kept, and renewed, by AWS's own program.
    if (!FirstOf({profile["sso_session"], profile["sso_start_url"], profile["login_session"]})
             .empty() ||
        (!profile["mfa_serial"].empty() && !profile["role_arn"].empty())) {
      if (!FindOnPath("aws"))
        Fail("{} is a person's login, which needs the AWS CLI; install it", profile.origin);
      return roles_.FromProcess(
          {"aws", "configure", "export-credentials", "--profile=" + profile.name}, profile.origin);
    }
    if (!profile["role_arn"].empty()) {
      return profile["web_identity_token_file"].empty()
                 ? roles_.AssumeRole(profile, SourceOf(profile))
                 : roles_.FromWebIdentity(profile);
    }
    if (auto found = KeyIn(profile)) return found;
    if (profile["credential_process"].empty()) return std::nullopt;
    return roles_.FromProcess({"sh", "-c", profile["credential_process"]}, profile.origin);
  }

  // Returns the key with which to assume the profile's role.
  AwsKey SourceOf(const AwsProfile& role) {
    const std::string kind = role["credential_source"];
    std::optional<AwsCredentials> found;
    if (!role["source_profile"].empty()) {
      // A source's own key counts for more than its role, so a profile may be its own source.
      const AwsProfile source = AwsProfile::Read(role["source_profile"], variables_);
      if (found = KeyIn(source); !found) found = FromProfile(source);
    } else if (kind == "Environment") {
      found = FromVariables();
    } else if (kind == "EcsContainer") {
      found = roles_.FromContainer();
    } else if (kind == "Ec2InstanceMetadata") {
      found = roles_.FromInstance();
    } else {
      Fail(
          "{} has role_arn; give it a source_profile, a web_identity_token_file, or a "
          "credential_source of Environment, EcsContainer or Ec2InstanceMetadata",
          role.origin);
    }
    if (!found || found->key.id.empty())
      Fail("the source of {} has no credentials{}", role.origin, found ? ": " + found->origin : "");
    return found->key;
  }

  const StoreVariables& variables_;
  const AwsProfile profile_;
  const AwsRoles roles_;
  std::set<std::string> visited_;
};

int64_t TimeToRenew(const AwsCredentials& credentials) {
  const int64_t now = UnixSeconds();
  if (credentials.expires == 0) return now + kRereadSeconds;
  return std::max((now + credentials.expires) / 2, credentials.expires - kRereadSeconds);
}

bool IsValid(const std::optional<AwsCredentials>& credentials) {
  return credentials && (credentials->expires == 0 || UnixSeconds() < credentials->expires);
}

}  // namespace

AwsCredentials FindCredentials(const std::string& profile, const std::string& region,
                               const StoreVariables& variables) {
  return CredentialChain(profile, region, variables).Find(/*with_variables=*/profile.empty());
}

bool CredentialCache::IsDue(bool refused) const {
  const bool is_recent = Clock::now() - found_at_ < kBetweenFetches;
  if (failure_) return !is_recent || failure_->kind() != ErrorKind::kUnavailable;
  if (!current_) return true;
  if (current_->is_fetched && is_recent) return false;
  return refused || !IsValid(current_) || UnixSeconds() >= renew_at_;
}

AwsCredentials CredentialCache::Get(const Finder& find, bool refused) {
  std::unique_lock finding(finding_, std::defer_lock);
  std::unique_lock lock(mutex_);
  if (IsDue(refused) && !finding.try_lock() && (refused || !IsValid(current_))) {
    lock.unlock();
    finding.lock();
    lock.lock();
  }
  if (finding && IsDue(refused)) {
    lock.unlock();
    std::optional<AwsCredentials> found;
    std::optional<Error> failure;
    try {
      found = find();
    } catch (const Error& error) {
      failure = error;
    }
    lock.lock();
    // A file that is being rewritten may hold no key, and an instance's service may not answer.
    if (found && found->key.id.empty() && current_ && !current_->key.id.empty()) {
      failure.emplace(ErrorKind::kUnavailable,
                      fmt::format("cannot renew {}: {}", current_->origin, found->origin));
    }
    if (!failure) current_ = found;
    failure_ = IsValid(current_) ? std::nullopt : failure;
    found_at_ = Clock::now();
    renew_at_ = failure ? UnixSeconds() + kRetrySeconds : TimeToRenew(*current_);
  }
  if (failure_) throw Error(*failure_);
  return *current_;
}

}  // namespace dsec
