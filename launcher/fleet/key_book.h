#pragma once

#include <mutex>
#include <unordered_map>

#include "launcher/fleet/fleet_view.h"

namespace dsec {

// A node's share of the fleet's keys: for each, the node that last claimed it. It is only a lead,
// kept in memory and renewed by the holders, who know whether they still have the key. Safe for
// concurrent use.
class KeyBook {
 public:
  // How often holders renew their keys.
  static constexpr Duration kRenewal = std::chrono::minutes(1);

  KeyBook(const FleetView& view, Duration lease) : view_(view), lease_(lease) {}

  // A route. It answers with the entry of "key", and whether the book is "complete". With "holder"
  // it first writes the entry, if that is free, is that holder's, or has "version".
  Json Enter(const Json& call);
  // A route. It takes all "keys" of "holder" that belong here, and answers with the "conflicts".
  Json Renew(const Json& call);

 private:
  struct Entry {
    std::string holder;
    uint64_t version = 0;
    Clock::time_point written;
  };
  // Needs `mutex_`.
  const Entry& Write(const std::string& key, const std::string& holder, uint64_t version);
  bool IsComplete();

  const FleetView& view_;
  const Duration lease_;
  const Clock::time_point began_ = Clock::now();

  std::mutex mutex_;  // Guards all below.
  std::unordered_map<std::string, Entry> entries_;
  std::set<std::string> heard_from_;
  bool complete_ = false;
  Clock::time_point next_sweep_;
};

}  // namespace dsec
