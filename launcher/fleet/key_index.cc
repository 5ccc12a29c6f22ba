#include "launcher/fleet/key_index.h"

#include "base/notice.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr std::chrono::hours kKeyLease{1};
constexpr Duration kKeyLeaseRenewal = std::chrono::minutes(1);
constexpr Duration kReconcileInterval{200};
constexpr size_t kEnteredAtOnce = 16;
constexpr size_t kHoldersAskedAtOnce = 64;
// How long we wait for a node that is still creating a key's sandbox, and how often we ask it.
constexpr Duration kWaitForCreation{1000};
constexpr Duration kAskAgain{20};

[[noreturn]] void FailUndecided(std::string_view reason) {
  throw http::StatusError(503,
                          fmt::format("cannot tell yet whether the key is in use: {}", reason));
}

// Whether the key, after any "PROJECT/", is "sdk-" or "cli-" and random hex digits. A fork's key
// also has "/N".
bool IsGenerated(std::string_view key) {
  const size_t last = key.find_last_not_of("0123456789");
  if (last != std::string_view::npos && key[last] == '/') key = key.substr(0, last);
  key.remove_prefix(key.rfind('/') + 1);
  const auto is_from = [&](std::string_view client, size_t digits) {
    return key.size() == client.size() + digits && key.starts_with(client) &&
           FromHex(key.substr(client.size()));
  };
  return is_from("sdk-", 32) || is_from("cli-", 24);
}

// Returns the sandbox's key if a user chose it. Only those keys are stored in etcd.
std::optional<std::string> ChosenKeyOf(const Sandbox& sandbox) {
  if (!sandbox.has_key() || IsGenerated(*sandbox.spec().key)) return {};
  return ScopedKey(sandbox.spec().project, *sandbox.spec().key);
}

// Whether nothing has used the sandbox, as happens when the answer to its create was lost. A VM on
// a disk image never counts as unused, because use of its console is not logged.
bool IsUnused(Sandbox& sandbox) {
  return sandbox.log().records() == 1 && !sandbox.spec().machine.disk_image;
}

// Asks `nodes` for `keys`. Returns an object that maps each key in use to its sandbox's
// description.
Json AskNodes(const Peers& nodes, const std::vector<std::string>& keys) {
  std::vector<Json> answers(nodes.size());
  try {
    ParallelFor(nodes.size(), kHoldersAskedAtOnce, [&](size_t i) {
      const Clock::time_point deadline = Clock::now() + kWaitForCreation;
      while ((answers[i] = nodes[i]->Call("holds", {{"keys", keys}})).at("busy")) {
        if (Clock::now() >= deadline) Fail("node {} is making its sandbox", nodes[i]->name());
        std::this_thread::sleep_for(kAskAgain);
      }
    });
  } catch (const Error& error) {
    FailUndecided(error.what());
  }
  Json found = Json::object();
  for (const Json& answer : answers) found.update(answer.at("sandboxes"));
  return found;
}

std::optional<Json> AskNodes(const Peers& nodes, const std::string& key) {
  const Json found = AskNodes(nodes, std::vector{key});
  return found.empty() ? std::nullopt : std::optional<Json>(found.front());
}

}  // namespace

Json KeyIndex::Holds(const Json& call) const {
  Json answer = {{"sandboxes", Json::object()}, {"busy", false}};
  for (const std::string key : call.at("keys")) {
    // Check the claim first. A sandbox enters the table before its claim ends, so we cannot miss
    // both.
    const bool is_claimed = sandboxes_.IsClaimed(key);
    if (const auto sandbox = sandboxes_.FindKey(key)) {
      answer["sandboxes"][key] = sandbox->Describe();
    } else if (is_claimed) {
      answer["busy"] = true;
    }
  }
  return answer;
}

void KeyIndex::RequireEtcd() const {
  if (view_.is_etcd_away()) FailUndecided("etcd is out of reach");
}

Etcd::Lease KeyIndex::CurrentLease() {
  const std::scoped_lock lock(mutex_);
  // If we had to register again, other nodes may have declared us lost and taken over our entries.
  if (lease_registration_ != membership_.registrations()) lease_.reset();
  if (lease_ && Clock::now() < next_renewal_) return *lease_;
  if (!lease_ || !etcd_.Renew(*lease_)) {
    const uint64_t registration = membership_.registrations();
    lease_ = etcd_.Grant(kKeyLease);
    lease_registration_ = registration;
    entered_.clear();
  }
  next_renewal_ = Clock::now() + kKeyLeaseRenewal;
  return *lease_;
}

std::optional<Json> KeyIndex::Enter(const std::string& key, const std::string& own_id) {
  RequireEtcd();
  const Etcd::Lease lease = CurrentLease();
  const std::string entry = EntryOf(key);
  for (Etcd::Revisions expected = {{entry, Etcd::kAbsent}};;) {
    const auto [written, current] = etcd_.PutIf(expected, entry, view_.self(), lease);
    if (written) {
      const std::scoped_lock lock(mutex_);
      if (lease_ == lease) entered_[key] = current.revision;
      return {};
    }
    const std::string holder = current.value.value_or(view_.self());
    if (current.revision == expected.at(entry))
      FailUndecided(fmt::format("node {}, which held it, is rejoining the fleet", holder));
    expected = {{entry, current.revision}};
    if (holder == view_.self()) continue;

    const std::shared_ptr<Peer> peer = view_.Await(holder);
    if (!peer || peer->health == Health::kLost) {
      // Take the entry only while the holder has no report in etcd. To return, it must then
      // register again, which makes it check its entries.
      expected[membership_.ReportKeyOf(holder)] = Etcd::kAbsent;
    } else if (auto sandbox = AskNodes({peer}, key); sandbox && sandbox->at("id") != own_id) {
      return sandbox;
    }
  }
}

void KeyIndex::Claim(const std::string& key, const KeyUse& use) {
  std::optional<Json> other;
  if (!IsGenerated(key)) {
    try {
      other = Enter(key);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnavailable) throw;
      FailUndecided(error.what());
    }
  } else if (use.is_first) {
    // A retry that asks from now on will find our claim. If a retry asked earlier, the client had
    // already disconnected from us, which this detects.
    use.require_sender();
  } else {
    other = AskNodes(view_.LivingOthers(), key);
  }
  if (other) throw KeyHeldElsewhere(*other);
}

std::optional<Json> KeyIndex::Find(const std::string& key) {
  if (IsGenerated(key) || view_.is_etcd_away()) return AskNodes(view_.Living(), key);
  const std::shared_ptr<Peer> holder = view_.Find(etcd_.Get(EntryOf(key)).value.value_or(""));
  return holder && holder->health != Health::kLost ? AskNodes({holder}, key) : std::nullopt;
}

void KeyIndex::RequireMovable(const Sandbox& sandbox) const {
  if (ChosenKeyOf(sandbox)) RequireEtcd();
}

// The target also writes the entry itself, but perhaps only after the sandbox has left this node.
// Without the handover, the key could look free in between.
void KeyIndex::HandOver(const Sandbox& sandbox, const std::string& node) {
  const std::optional<std::string> key = ChosenKeyOf(sandbox);
  if (!key) return;
  const Etcd::Entry entry = etcd_.Get(EntryOf(*key));
  if (entry.value == view_.self())
    etcd_.PutIf({{entry.key, entry.revision}}, entry.key, node, CurrentLease());
}

void KeyIndex::YieldKey(Sandbox& ours, const Json& theirs) {
  const std::string reason = fmt::format("its key went to sandbox {} while its node was lost",
                                         theirs.at("id").get<std::string>());
  Warn(fmt::format("sandbox {}: {}", ours.spec().id, reason));
  IsUnused(ours) ? sandboxes_.Remove(ours, reason) : ours.GiveUpKey(reason);
}

void KeyIndex::Reconcile() {
  RequireEtcd();
  CurrentLease();
  const uint64_t registration = membership_.registrations();
  std::unique_lock lock(mutex_);
  std::map<std::string, std::string> stale = entered_;
  lock.unlock();

  std::vector<std::string> missing;
  std::vector<std::string> maybe_retried;
  for (const std::string& key : sandboxes_.Keys()) {
    if (stale.erase(key) > 0) continue;
    const std::shared_ptr<Sandbox> sandbox = sandboxes_.FindKey(key);
    if (!sandbox || sandbox->move()) continue;
    if (!IsGenerated(key)) {
      missing.push_back(key);
    } else if (registration != checked_registration_ && IsUnused(*sandbox)) {
      maybe_retried.push_back(key);
    }
  }

  // Work in parallel, so that one key whose holder does not answer cannot delay the others.
  ParallelFor(missing.size(), kEnteredAtOnce, [&](size_t i) {
    BestEffort([&] {
      const std::shared_ptr<Sandbox> ours = sandboxes_.FindKey(missing[i]);
      if (!ours) return;
      if (const auto theirs = Enter(missing[i], ours->spec().id)) YieldKey(*ours, *theirs);
    });
  });
  for (const auto& [key, revision] : stale) {
    etcd_.DeleteIfUnchanged(EntryOf(key), revision);
    const std::scoped_lock relock(mutex_);
    const auto entry = entered_.find(key);
    if (entry != entered_.end() && entry->second == revision) entered_.erase(entry);
  }

  // While this node was lost, a client whose create got no answer may have retried on another node.
  const Json retried =
      AskNodes(maybe_retried.empty() ? Peers() : view_.LivingOthers(), maybe_retried);
  for (const auto& [key, theirs] : retried.items()) {
    const std::shared_ptr<Sandbox> ours = sandboxes_.FindKey(key);
    if (ours && theirs.at("created_at") > ours->spec().created_at) YieldKey(*ours, theirs);
  }
  checked_registration_ = registration;
}

void KeyIndex::Start() {
  BestEffort([this] { Reconcile(); });
  reconciler_ = std::jthread([this](const std::stop_token& stop) {
    for (; !stop.stop_requested(); SleepUnlessStopped(kReconcileInterval, stop))
      BestEffort([this] { Reconcile(); });
  });
}

}  // namespace dsec
