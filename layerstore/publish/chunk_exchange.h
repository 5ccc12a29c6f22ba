// Lets the pack writers of one process share chunks that are not in the store's index yet.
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

// Safe for concurrent use.
class ChunkExchange {
 public:
  // A pack that is being filled or written.
  struct Pack {
    std::promise<void> written;
    const std::shared_future<void> durable = written.get_future().share();
    // Whether another writer uses the pack. Final after Withdraw().
    std::atomic<bool> lent = false;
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
  using MemberHandle = std::list<Member>::iterator;

  MemberHandle Join();
  // Offers the copy of a chunk that a member is about to write. If another member offered the chunk
  // first, returns that member's copy to be used instead.
  std::optional<Copy> Offer(MemberHandle handle, const Digest& chunk, const Copy& copy);
  // Takes back the member's offers in packs that no other member uses.
  void Withdraw(MemberHandle handle);
  // The member's offers stay available to those who have already joined. Later members find the
  // chunks through the index.
  void Leave(MemberHandle handle);

 private:
  std::mutex mutex_;  // Guards all below.
  uint64_t time_ = 0;
  std::list<Member> members_;  // In the order of joining.
  std::unordered_map<Digest, Copy> copies_;
};

}  // namespace dsec
