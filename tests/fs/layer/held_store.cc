#include "tests/fs/layer/held_store.h"

#include <algorithm>

namespace dsec {
namespace {

bool IsForPack(const HeldStore::Request& request) { return request.key.starts_with("packs/"); }

}  // namespace

void HeldStore::SetRule(Rule rule) {
  const std::scoped_lock lock(mutex_);
  rule_ = std::move(rule);
  changed_.notify_all();
}

void HeldStore::SetFateOfPacks(Fate fate) {
  SetRule([fate](const Request& request) { return IsForPack(request) ? fate : Fate::kPass; });
}

std::vector<HeldStore::Request> HeldStore::PackRequests() const {
  const std::scoped_lock lock(mutex_);
  return pack_requests_;
}

size_t HeldStore::HeldCount() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::count_if(
      in_hand_, [this](const Request* request) { return rule_(*request) == Fate::kHold; });
}

void HeldStore::Read(const std::string& key, const ReadOptions& options, const ByteSink& sink) {
  const Request request{key, options.range.value_or(ByteRange{})};
  std::unique_lock lock(mutex_);
  if (IsForPack(request)) pack_requests_.push_back(request);
  in_hand_.push_back(&request);
  changed_.wait(lock, options.stop, [&] { return rule_(request) != Fate::kHold; });
  std::erase(in_hand_, &request);
  if (rule_(request) != Fate::kPass) Fail(ErrorKind::kUnavailable, "the test has taken it down");
  lock.unlock();
  store_->Read(key, options, sink);
}

}  // namespace dsec
