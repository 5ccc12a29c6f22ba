#include "launcher/fleet/key_book.h"

#include <algorithm>

#include "launcher/runtime/quotas.h"

namespace dsec {

const KeyBook::Entry& KeyBook::Write(const std::string& key, const std::string& holder,
                                     uint64_t version) {
  Entry& entry = entries_[key];
  if (entry.holder.empty() || entry.holder == holder || entry.version == version) {
    entry = {holder, NextSequence(), Clock::now()};
  }
  return entry;
}

// A book starts empty, so it cannot vouch that a key is free until every node has told it its own.
bool KeyBook::IsComplete() {
  complete_ = complete_ || Clock::now() - began_ > 2 * lease_ ||
              std::ranges::all_of(view_.Living(), [this](const auto& peer) {
                return heard_from_.contains(peer->name());
              });
  return complete_;
}

Json KeyBook::Enter(const Json& call) {
  const std::string key = call.at("key");
  const std::scoped_lock lock(mutex_);
  if (call.contains("holder")) Write(key, call["holder"], call.value("version", uint64_t{0}));
  const auto found = entries_.find(key);
  const Entry entry = found == entries_.end() ? Entry() : found->second;
  return {{"holder", entry.holder}, {"version", entry.version}, {"complete", IsComplete()}};
}

Json KeyBook::Renew(const Json& call) {
  const std::string holder = call.at("holder");
  Json conflicts = Json::array();
  const std::scoped_lock lock(mutex_);
  if (const Clock::time_point now = Clock::now(); now >= next_sweep_) {
    std::erase_if(entries_,
                  [&](const auto& each) { return now - each.second.written > 3 * kRenewal; });
    next_sweep_ = now + kRenewal;
  }
  for (const Json& key : call.at("keys")) {
    const Entry& entry = Write(key, holder, 0);
    if (entry.holder != holder)
      conflicts.push_back({{"key", key}, {"holder", entry.holder}, {"version", entry.version}});
  }
  heard_from_.insert(holder);
  IsComplete();
  return {{"conflicts", conflicts}};
}

}  // namespace dsec
