#include "fs/handover/held_descriptors.h"

#include "base/error.h"
#include "fs/handover/systemd_descriptors.h"

namespace dsec {
namespace {

// A message consists of an id, a NUL and a record. A message without descriptors removes the item
// with that id.
void Send(int channel, const std::string& id, const std::string& record,
          const std::vector<int>& descriptors) {
  SendMessage(channel, id + '\0' + record, descriptors);
}

std::vector<int> NumbersOf(const Message& item) {
  std::vector<int> numbers;
  numbers.reserve(item.descriptors.size());
  for (const Fd& descriptor : item.descriptors) numbers.push_back(descriptor.get());
  return numbers;
}

// Returns false when the channel is closed, or on an empty id, which ends a hand-over.
bool ReceiveInto(int channel, HeldItems& items) {
  std::optional<Message> message;
  if (!BestEffort([&] { message = ReceiveMessage(channel); }) || !message) return false;
  const std::string id = message->bytes.substr(0, message->bytes.find('\0'));
  message->bytes.erase(0, id.size() + 1);
  if (message->descriptors.empty()) {
    items.erase(id);
  } else {
    items[id] = std::move(*message);
  }
  return !id.empty();
}

}  // namespace

Fd HeldDescriptors::Connect() {
  auto [ours, theirs] = MakeSocketPair();
  channel_ = std::move(ours);
  return std::move(theirs);
}

void HeldDescriptors::HandOver() const {
  // If the worker has already ended, it reports the reason on its ready pipe.
  BestEffort([this] {
    for (const auto& [id, item] : items_) Send(channel(), id, item.bytes, NumbersOf(item));
    Send(channel(), "", "", {});
  });
}

bool HeldDescriptors::Receive() {
  if (channel_ && !ReceiveInto(channel(), items_)) channel_.Reset();
  return static_cast<bool>(channel_);
}

HeldItems HeldDescriptorsClient::TakeOver() const {
  HeldItems items;
  while (ReceiveInto(channel_, items)) continue;
  for (const auto& [id, item] : items) StoreItem(id, item.bytes, NumbersOf(item));
  return items;
}

void HeldDescriptorsClient::Keep(const std::string& id, const std::string& record,
                                 const std::vector<int>& descriptors) {
  const std::scoped_lock lock(mutex_);
  BestEffort([&] { Send(channel_, id, record, descriptors); });
  BestEffort(
      [&] { descriptors.empty() ? DropStoredItem(id) : StoreItem(id, record, descriptors); });
}

}  // namespace dsec
