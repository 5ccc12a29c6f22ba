// Lets a worker leave descriptors with the holder, so that the next worker can take them over. The
// messages between the two must never change, since a holder keeps running across upgrades.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "base/socket.h"

namespace dsec {

// Keyed by id. The bytes of each message are a record that only workers interpret.
using HeldItems = std::map<std::string, Message>;

// The holder's side.
class HeldDescriptors {
 public:
  explicit HeldDescriptors(HeldItems items) : items_(std::move(items)) {}

  // Creates the channel for a new worker, and returns the worker's end.
  Fd Connect();
  // Sends all held items to the worker.
  void HandOver() const;
  // Becomes readable when Receive() has work.
  int channel() const { return channel_.get(); }
  // Handles one message from the worker. Returns false once the worker has ended and no message is
  // left.
  bool Receive();

 private:
  Fd channel_;
  HeldItems items_;
};

// The worker's side. It also stores every item with systemd, and keeps working if the holder has
// been killed. Safe for concurrent use.
class HeldDescriptorsClient {
 public:
  explicit HeldDescriptorsClient(int channel) : channel_(channel) {}

  // Receives the items of earlier workers. Call this once, before any other function.
  HeldItems TakeOver() const;
  // Once this returns, the descriptors survive the end of this worker. Pass at least one
  // descriptor.
  void Keep(const std::string& id, const std::string& record, const std::vector<int>& descriptors);
  void Drop(const std::string& id) { Keep(id, "", {}); }

 private:
  const int channel_;
  std::mutex mutex_;
};

}  // namespace dsec
