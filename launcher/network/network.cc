#include "launcher/network/network.h"

#include <algorithm>
#include <set>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/text.h"
#include "launcher/network/filter.h"
#include "launcher/network/node_network.h"
#include "launcher/network/slirp.h"

namespace dsec {
namespace {

using network::Address;
using network::Range;
using network::Rule;

// Each entry may need a DNS query while the request waits.
constexpr size_t kMostEntries = 1000;
// The C library uses at most this many name servers.
constexpr size_t kMostResolvers = 3;

struct Entry {
  Rule rule;
  std::string service;  // The service that the rule came from, or empty if there is none.
};

bool IsRoutableIpv6(const Address& address) {
  return !address.IsV4() && !address.IsLoopback() && !address.IsLinkLocal();
}

// Returns why `entry` may not open `range`, or null if it may. Services may open more than a policy
// can, because the operator defines them.
const char* ReasonToRefuse(const Range& range, const Entry& entry) {
  for (const char* nobody : {"0.0.0.0/8", "224.0.0.0/3", "::", "fe80::/10", "ff00::/8"}) {
    if (Range::Parse(nobody).Contains(range)) {
      return "unspecified, multicast, broadcast and IPv6 link-local addresses are out of reach";
    }
  }
  if (range.first.IsLoopback()) {
    if (entry.service.empty())
      return "only a service can be on the node's loopback; see dsec serve --service";
    if (!Range::Parse("127.0.0.1").Contains(range))
      return "a service on loopback must be at 127.0.0.1";
  }
  // Whoever controls the name could point it at a cloud's metadata service.
  if (range.first.IsLinkLocal() && !entry.rule.host.empty() && entry.service.empty()) {
    return "a link-local address must be given as such, not by a name";
  }
  return nullptr;
}

Entry ParseEntry(const std::string& text, const std::string& service) {
  Entry entry{Rule::Parse(text), service};
  const char* objection =
      entry.rule.host.empty() ? ReasonToRefuse(entry.rule.range, entry) : nullptr;
  if (objection != nullptr) Fail(ErrorKind::kUsage, "cannot allow \"{}\": {}", text, objection);
  return entry;
}

// Turns a policy into address rules for the filter, and name files for the sandbox.
class Plan {
 public:
  explicit Plan(const std::vector<Address>& own_addresses) : rules_(own_addresses) {}

  void Allow(const Entry& entry) {
    const std::string& host = entry.rule.host;
    if (host.empty()) return Open(entry, entry.rule.range);
    // Resolve each name once. Otherwise a name that rotates would get other addresses for each
    // port.
    if (!resolved_.contains(host)) resolved_[host] = network::Resolve(host);
    std::string complaint;
    bool has_address = false;
    for (const Address& address : resolved_[host]) {
      if (const char* objection = ReasonToRefuse({address}, entry)) {
        complaint = fmt::format("{} is {}: {}", host, address.Text(), objection);
      } else {
        Open(entry, {address});
        has_address = true;
      }
    }
    if (!has_address) Fail(ErrorKind::kUsage, "{}", complaint);
  }

  void AllowPublic(const network::Resolvers& resolvers) {
    for (const char* everywhere : {"0.0.0.0/0", "::/0"}) {
      rules_.open.push_back({.range = Range::Parse(everywhere)});
      rules_.open.push_back({.range = Range::Parse(everywhere), .port = network::kDnsPort});
    }
    size_t count = 0;
    bool had_v4 = false;
    for (const Address& address : resolvers.addresses) {
      // Of the resolvers on loopback, slirp can reach one only if it is the first IPv4 resolver.
      const bool is_first_v4 = address.IsV4() && !std::exchange(had_v4, true);
      if (address.IsLoopback() ? !is_first_v4 : address.IsLinkLocal() && !address.IsV4()) continue;
      if (++count > kMostResolvers) break;
      rules_.open.push_back({.range = {address}, .port = network::kDnsPort});
      names_.resolv_conf += fmt::format(
          "nameserver {}\n", address.IsLoopback() ? network::kResolverAlias : address.Text());
    }
    names_.resolv_conf += resolvers.other_lines;
  }

  const network::AddressRules& reach() const { return rules_; }
  const NameFiles& names() const { return names_; }

 private:
  void Open(const Entry& entry, const Range& range) {
    const Rule& rule = entry.rule;
    rules_.open.push_back({.tcp = rule.tcp, .udp = rule.udp, .range = range, .port = rule.port});
    if (range.bits != network::kAddressBits) return;
    for (const std::string& name : {rule.host, entry.service}) {
      if (name.empty() || name == "localhost") continue;
      const std::string line = fmt::format(
          "{}\t{}\n", range.first.IsLoopback() ? network::kGateway : range.first.Text(), name);
      if (host_lines_.insert(line).second) names_.hosts += line;
    }
  }

  network::AddressRules rules_;
  NameFiles names_;
  std::set<std::string> host_lines_;
  std::map<std::string, std::vector<Address>> resolved_;
};

}  // namespace

// This holds only the services, because all state of a sandbox's network is in the kernel.
class Networks::State {
 public:
  explicit State(const NetworkServices& services) {
    for (const auto& [name, rules] : services) {
      try {
        if (!network::IsLabel(name))
          Fail(ErrorKind::kUsage, "name it with letters, digits, - and _");
        if (rules.empty()) Fail(ErrorKind::kUsage, "it has no address");
        for (const std::string& text : rules) services_[name].push_back(ParseEntry(text, name));
      } catch (const Error& error) {
        throw error.Within(fmt::format("service \"{}\"", Printable(name)));
      }
    }
  }

  std::vector<Entry> Expand(const NetworkPolicy& policy) const {
    if (policy.allow.size() > kMostEntries) {
      Fail(ErrorKind::kUsage, "the allowlist has {} entries, and may have {}; use wider ranges",
           policy.allow.size(), kMostEntries);
    }
    std::vector<Entry> entries;
    for (const std::string& text : policy.allow) {
      if (!network::IsLabel(text)) {
        entries.push_back(ParseEntry(text, ""));
      } else if (const auto service = services_.find(text); service != services_.end()) {
        entries.insert(entries.end(), service->second.begin(), service->second.end());
      } else {
        std::vector<std::string> names;
        names.reserve(services_.size());
        for (const auto& [name, rules] : services_) names.push_back(name);
        Fail(ErrorKind::kUsage,
             "the node has no service {0} (it has {1}); for a host, write {0}:PORT", text,
             names.empty() ? "none" : Join(names, ", "));
      }
    }
    return entries;
  }

 private:
  std::map<std::string, std::vector<Entry>> services_;
};

Networks::Networks(const NetworkServices& services) : state_(std::make_unique<State>(services)) {}

Networks::~Networks() = default;

void Networks::Check(const NetworkPolicy& policy) const { state_->Expand(policy); }

NameFiles Networks::Apply(const NetworkPlace& place, const NetworkPolicy& policy) {
  const std::vector<Entry> entries = state_->Expand(policy);
  const std::optional<network::Slirp> slirp = network::Slirp::FindIn(place.cgroup);
  if (!slirp && policy.IsNone()) return {};
  const Path program = slirp ? Path() : network::Slirp::FindProgram();

  const std::vector<Address> own_addresses = network::OwnAddresses();
  Plan plan(own_addresses);
  for (const Entry& entry : entries) plan.Allow(entry);
  if (policy.is_public) plan.AllowPublic(network::ReadResolvers());

  network::SetFilter(place.cgroup, plan.reach());
  if (!slirp) {
    network::Slirp::Start(program, place, std::ranges::any_of(own_addresses, IsRoutableIpv6));
  } else {
    // If we fail from here on, stop the network, because the new rules may be wider than the old.
    Cleanup stop([&] { slirp->Stop(); });
    slirp->CutConnections(plan.reach());
    // Keep slirp running even if the policy is now "none". It passes a reset to the sandbox only
    // after the data that came before it.
    stop.Cancel();
  }

  NameFiles names = plan.names();
  if (names.resolv_conf.empty() && !policy.IsNone()) {
    names.resolv_conf = "# Only the names in /etc/hosts resolve.\n";
  }
  return names;
}

}  // namespace dsec
