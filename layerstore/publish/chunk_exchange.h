#pragma once

#include <atomic>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "layerstore/format/locations.h"

namespace dsec {

// Lets the pack writers of one process share chunks that the store's index cannot know yet. Safe
// for concurrent use.
class ChunkExchange {
 public:
  // A pack that is being filled or written.
  struct Pack {
    std::promise<void> written;
    const std::shared_future<void> durable = written.get_future().share();
    std::atomic<bool> lent = false;  // Final once its writer has withdrawn.
  };
  struct Copy {
    ChunkPlace place;
    std::shared_ptr<Pack> pack;
  };
  struct Member {
    uint64_t joined = 0;
    uint64_t left = UINT64_MAX;
    std::vector<Digest> offered;
  };
  using Seat = std::list<Member>::iterator;

  Seat Join();
  // Offers the copy that a member is about to add. If another was first, that one is lent instead.
  std::optional<Copy> Offer(Seat seat, const Digest& chunk, const Copy& copy);
  // Takes back the offers in packs that are not lent.
  void Withdraw(Seat seat);
  // Its offers stand for those who have joined by now. Later ones find them through the index.
  void Leave(Seat seat);

 private:
  std::mutex mutex_;  // Guards all below.
  uint64_t time_ = 0;
  std::list<Member> members_;  // In the order of joining.
  std::unordered_map<Digest, Copy> copies_;
};

}  // namespace dsec
