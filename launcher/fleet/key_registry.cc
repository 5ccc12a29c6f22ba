#include "launcher/fleet/key_registry.h"

#include "base/notice.h"
#include "launcher/fleet/key_book.h"

namespace dsec {
namespace {

constexpr size_t kBooksForEach = 2;
constexpr size_t kRenewedAtOnce = 16;
constexpr Duration kKeyTick{100};
// For a fleet that is forming, and for a sandbox that another node is making.
constexpr Duration kPatience{1000};
constexpr Duration kLookAgain{20};

[[noreturn]] void FailUndecided(std::string_view reason) {
  throw http::StatusError(503,
                          fmt::format("cannot tell yet whether the key is in use: {}", reason));
}

bool Persist(const std::function<bool()>& attempt) {
  for (const auto deadline = Clock::now() + kPatience; !attempt();) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(kLookAgain);
  }
  return true;
}

}  // namespace

Json KeyRegistry::Holds(const Json& call) const {
  const std::string key = call.at("key");
  // In this order, since a sandbox is in the table before its claim ends.
  const bool is_claimed = sandboxes_.IsClaimed(key);
  if (const auto sandbox = sandboxes_.FindKey(key)) return {{"sandbox", sandbox->Describe()}};
  return {{"busy", is_claimed}};
}

std::optional<Json> KeyRegistry::AskHolder(const std::string& node, const std::string& key) {
  if (node.empty()) return {};
  Json answer;
  try {
    const std::shared_ptr<Peer> holder = view_.Await(node);
    if (!holder || holder->health == Health::kLost) return {};
    const bool is_decided = Persist([&] {
      answer = holder->Call("holds", {{"key", key}});
      return !answer.value("busy", false);
    });
    if (!is_decided) Fail("node {} is making its sandbox", node);
  } catch (const Error& error) {
    FailUndecided(error.what());
  }
  return answer.contains("sandbox") ? std::optional<Json>(answer["sandbox"]) : std::nullopt;
}

// Returns false if too few books are complete.
bool KeyRegistry::TryToConsult(const Json& call, const std::function<void(Peer&, Json)>& take) {
  size_t complete = 0;
  std::optional<std::string> skipped;
  for (const auto& book : FleetView::Rank(view_.Living(), call.at("key"))) {
    Json entry;
    try {
      entry = book->Call("enter-key", call);
    } catch (const Error& error) {
      if (skipped) FailUndecided(fmt::format("{}; {}", *skipped, error.what()));
      skipped = error.what();
      continue;
    }
    if (entry.at("complete")) ++complete;
    take(*book, std::move(entry));
    if (complete == kBooksForEach) return true;
  }
  if (skipped) FailUndecided(*skipped);
  return complete > 0;
}

void KeyRegistry::Consult(const Json& call, const std::function<void(Peer&, Json)>& take) {
  if (!Persist([&] { return TryToConsult(call, take); })) FailUndecided("the fleet is forming");
}

Json KeyRegistry::Overwrite(Peer& book, const Json& entry, const std::string& key,
                            const std::string& holder) {
  try {
    return book.Call("enter-key",
                     {{"key", key}, {"holder", holder}, {"version", entry["version"]}});
  } catch (const Error& error) {
    FailUndecided(error.what());
  }
}

void KeyRegistry::Claim(const std::string& key) {
  // The others may have given us up, and enter their keys elsewhere.
  if (view_.IsCutOff()) FailUndecided("this node reaches neither etcd nor most of the fleet");
  Consult({{"key", key}, {"holder", view_.self()}}, [&](Peer& book, Json entry) {
    while (entry.at("holder") != view_.self()) {
      if (const auto sandbox = AskHolder(entry["holder"], key)) throw KeyHeldElsewhere(*sandbox);
      entry = Overwrite(book, entry, key, view_.self());
    }
  });
}

std::optional<Json> KeyRegistry::Find(const std::string& key) {
  std::optional<Json> sandbox;
  Consult({{"key", key}}, [&](Peer& /*book*/, const Json& entry) {
    if (!sandbox) sandbox = AskHolder(entry.at("holder"), key);
  });
  return sandbox;
}

void KeyRegistry::HandOver(const Sandbox& sandbox, const std::string& from, const std::string& to) {
  if (!sandbox.has_key()) return;
  const std::string key = ScopedKey(sandbox.spec().project, *sandbox.spec().key);
  Consult({{"key", key}, {"holder", to}}, [&](Peer& book, Json entry) {
    while (entry.at("holder") == from) entry = Overwrite(book, entry, key, to);
  });
}

// A key is given out again once its holder is lost. If it returns, the newer sandbox keeps it.
void KeyRegistry::Settle(Peer& book, const Json& conflict) {
  const std::string key = conflict.at("key");
  const std::optional<Json> theirs = AskHolder(conflict.at("holder"), key);
  const std::shared_ptr<Sandbox> ours = sandboxes_.FindKey(key);
  if (!ours || ours->move()) return;
  const SandboxSpec& spec = ours->spec();
  using Age = std::pair<std::string, std::string>;
  if (!theirs || Age(theirs->at("created_at"), theirs->at("id")) <= Age(spec.created_at, spec.id)) {
    Overwrite(book, conflict, key, view_.self());
    return;
  }
  const std::string reason = fmt::format("its key went to sandbox {} while its node was lost",
                                         theirs->at("id").get<std::string>());
  Warn(fmt::format("sandbox {}: {}", spec.id, reason));
  // One that nobody has used is what a retried create left behind. A console's use is not logged.
  const bool is_unused = ours->log().records() == 1 && !spec.machine.disk_image;
  is_unused ? sandboxes_.Remove(*ours, reason) : ours->GiveUpKey(reason);
}

void KeyRegistry::RenewWith(const Peers& books, std::set<std::string>& done) {
  const Peers living = view_.Living();
  std::map<std::string, Json> keys;
  for (const auto& book : books) keys[book->name()] = Json::array();
  for (const std::string& key : sandboxes_.Keys()) {
    for (const auto& book : FleetView::Rank(living, key, kBooksForEach)) {
      if (keys.contains(book->name())) keys[book->name()].push_back(key);
    }
  }
  std::mutex mutex;
  ParallelFor(books.size(), kRenewedAtOnce, [&](size_t i) {
    BestEffort([&] {
      Peer& book = *books[i];
      const Json answer =
          book.Call("renew-keys", {{"holder", view_.self()}, {"keys", keys.at(book.name())}});
      for (const Json& conflict : answer.at("conflicts")) Settle(book, conflict);
      const std::scoped_lock lock(mutex);
      done.insert(book.name());
    });
  });
}

void KeyRegistry::Start() {
  renewer_ = std::jthread([this](const std::stop_token& stop) {
    uint64_t version = 0;
    Clock::time_point next_round;
    std::set<std::string> done;
    for (; !stop.stop_requested(); SleepUnlessStopped(kKeyTick, stop)) {
      const uint64_t before = std::exchange(version, view_.version());
      if (version != before || Clock::now() >= next_round) {
        done.clear();
        next_round = Clock::now() + KeyBook::kRenewal;
      }
      Peers books = view_.Living();
      std::erase_if(books, [&](const auto& book) {
        return done.contains(book->name()) || book->health != Health::kAnswers;
      });
      if (!books.empty()) BestEffort([&] { RenewWith(books, done); });
    }
  });
}

}  // namespace dsec
