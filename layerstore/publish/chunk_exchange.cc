#include "layerstore/publish/chunk_exchange.h"

#include <algorithm>

namespace dsec {

ChunkExchange::MemberHandle ChunkExchange::Join() {
  const std::scoped_lock lock(mutex_);
  return members_.insert(members_.end(), {.joined = ++time_});
}

std::optional<ChunkExchange::Copy> ChunkExchange::Offer(MemberHandle handle, const Digest& chunk,
                                                        const Copy& copy) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = copies_.try_emplace(chunk, copy);
  if (is_new) {
    handle->offered.push_back(chunk);
    return std::nullopt;
  }
  entry->second.pack->lent = true;
  return entry->second;
}

void ChunkExchange::Withdraw(MemberHandle handle) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(handle->offered, [this](const Digest& chunk) {
    return !copies_.at(chunk).pack->lent && copies_.erase(chunk) > 0;
  });
}

void ChunkExchange::Leave(MemberHandle handle) {
  const std::scoped_lock lock(mutex_);
  handle->left = ++time_;
  const auto oldest = std::ranges::find(members_, UINT64_MAX, &Member::left);
  const uint64_t needed_since = oldest != members_.end() ? oldest->joined : UINT64_MAX;
  members_.remove_if([&](const Member& member) {
    if (member.left >= needed_since) return false;
    for (const Digest& chunk : member.offered) copies_.erase(chunk);
    return true;
  });
}

}  // namespace dsec
