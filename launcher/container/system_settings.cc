#include "launcher/container/system_settings.h"

#include <arpa/inet.h>

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr size_t kLongestDomainName = 253;
// How much of an invalid value an error message quotes.
constexpr size_t kShownBytes = 100;

bool IsHostName(std::string_view name, size_t longest) {
  const auto is_plain = [](unsigned char c) { return c < 128 && std::isalnum(c) != 0; };
  return !name.empty() && name.size() <= longest && is_plain(name[0]) &&
         std::ranges::all_of(
             name, [&](char c) { return is_plain(c) || c == '-' || c == '.' || c == '_'; });
}

std::string LineOfHosts(const std::string& entry) {
  const size_t split = std::min(entry.find_first_of("=:"), entry.size());
  const std::string name = entry.substr(0, split);
  std::string address = entry.substr(std::min(split + 1, entry.size()));
  if (address.starts_with('[') && address.ends_with(']'))
    address = address.substr(1, address.size() - 2);
  in6_addr parsed{};
  if (!IsHostName(name, kLongestDomainName) ||
      (inet_pton(AF_INET, address.c_str(), &parsed) != 1 &&
       inet_pton(AF_INET6, address.c_str(), &parsed) != 1)) {
    Fail(ErrorKind::kUsage, "cannot add the host '{}'; write NAME=ADDRESS, such as db=10.0.0.5",
         Printable(entry.substr(0, kShownBytes)));
  }
  return fmt::format("{}\t{}\n", address, name);
}

}  // namespace

void SystemSettings::Check() const {
  if (!hostname.empty() && !IsHostName(hostname, HOST_NAME_MAX)) {
    Fail(ErrorKind::kUsage, "'{}' is no hostname; use up to {} letters, digits and . _ -",
         Printable(hostname.substr(0, kShownBytes)), HOST_NAME_MAX);
  }
  // Refuse 0, which tmpfs would read as "no limit".
  if (shm_bytes == 0) Fail(ErrorKind::kUsage, "the size of /dev/shm cannot be 0");
  CheckUlimits(ulimits);
  for (const std::string& entry : added_hosts) LineOfHosts(entry);
}

SystemSettings SystemSettings::Named() const {
  SystemSettings named = *this;
  if (hostname.empty()) named.hostname = RandomHex(6);
  return named;
}

NetworkFiles SystemSettings::Files() const {
  std::string hosts =
      "127.0.0.1\tlocalhost\n"
      "::1\tlocalhost ip6-localhost ip6-loopback\n"
      "fe00::\tip6-localnet\n"
      "ff00::\tip6-mcastprefix\n"
      "ff02::1\tip6-allnodes\n"
      "ff02::2\tip6-allrouters\n";
  for (const std::string& entry : added_hosts) hosts += LineOfHosts(entry);
  NetworkFiles files = inherited_files;
  files.insert({{"hostname", hostname + "\n"},
                {"hosts", fmt::format("{}127.0.1.1\t{}\n", hosts, hostname)},
                {"resolv.conf", "# This sandbox has no network.\n"}});
  return files;
}

}  // namespace dsec
