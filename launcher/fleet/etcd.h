// The little of etcd that a fleet needs, through its JSON gateway.
#pragma once

#include <atomic>
#include <mutex>

#include "launcher/fleet/options.h"
#include "launcher/runtime/json.h"

namespace dsec {

// Each call tries every member in turn. If none can serve it, that is kUnavailable. Safe for
// concurrent use.
class Etcd {
 public:
  explicit Etcd(EtcdOptions options);

  // Numbers of 64 bits stay text, as the gateway has them.
  using Lease = std::string;
  struct Entry {
    std::string key;
    std::optional<std::string> value;  // None if it has been deleted.
    std::string revision;
  };
  struct Listing {
    std::vector<Entry> entries;
    std::string revision;
  };

  // `prefix` ends in a slash.
  Listing List(const std::string& prefix);
  Lease Grant(std::chrono::seconds time_to_live);
  // Returns false if it has run out.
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

  // Tells of each change after `revision`. It ends only by throwing, as `while_waiting` may.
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
