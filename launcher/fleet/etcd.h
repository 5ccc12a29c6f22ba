// A client for the few etcd calls that a fleet needs. It uses etcd's JSON gateway.
#pragma once

#include <atomic>
#include <mutex>

#include "launcher/fleet/options.h"
#include "launcher/runtime/json.h"

namespace dsec {

// Each call tries the etcd members in turn, and throws kUnavailable if none can serve it. Safe for
// concurrent use.
class Etcd {
 public:
  explicit Etcd(EtcdOptions options);

  // Lease ids and revisions are 64-bit numbers. We keep them as text, as the gateway sends them.
  using Lease = std::string;
  struct Entry {
    std::string key;
    std::optional<std::string> value;  // Absent if the key was deleted.
    std::string revision;
  };
  struct Listing {
    std::vector<Entry> entries;
    std::string revision;
  };

  // `prefix` must end in a slash.
  Listing List(const std::string& prefix);
  Lease Grant(std::chrono::seconds time_to_live);
  // Returns false if the lease has expired.
  bool Renew(const Lease& lease);
  void Put(const std::string& key, const std::string& value, const Lease& lease);
  Entry Get(const std::string& key);
  // Writes a key, and lists `prefix` in the same transaction.
  std::vector<Entry> PutAndList(const std::string& key, const std::string& value,
                                const Lease& lease, const std::string& prefix);

  // The revision of a key that does not exist.
  static constexpr const char* kAbsent = "0";
  using Revisions = std::map<std::string, std::string>;  // By key.
  struct PutResult {
    bool written = false;
    Entry current;
  };
  // Writes `key` only if all the `expected` keys have those revisions.
  PutResult PutIf(const Revisions& expected, const std::string& key, const std::string& value,
                  const Lease& lease);
  void DeleteIfUnchanged(const std::string& key, const std::string& revision);

  // Calls `on_change` for each change under `prefix` after `revision`. It ends only by throwing.
  // `while_waiting` may throw to stop it.
  [[noreturn]] void Watch(const std::string& prefix, const std::string& revision,
                          const std::function<void(const Entry&)>& on_change,
                          const std::function<void()>& while_waiting);

 private:
  Json Call(const char* route, const Json& body);
  void WithAnyMember(const std::function<void(const http::Client&)>& attempt);
  std::unique_ptr<http::Response> Send(const http::Client& member, const char* route,
                                       const Json& body, http::Request request = {});
  std::string TokenFor(const http::Client& member);

  const EtcdOptions options_;
  std::vector<http::Client> members_;
  std::atomic<size_t> preferred_ = 0;
  std::mutex mutex_;  // Guards the one below.
  std::string token_;
};

}  // namespace dsec
