// Descriptors that the holder keeps for its workers. What passes between the two must never change,
// since a holder outlives upgrades.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "base/socket.h"

namespace dsec {

// By id. A message's bytes are the worker's own record.
using KeptItems = std::map<std::string, Message>;

// The holder's side.
class HeldDescriptors {
 public:
  explicit HeldDescriptors(KeptItems items) : items_(std::move(items)) {}

  // Starts on a new worker, and returns that one's end of the channel.
  Fd Connect();
  // Sends it all that is kept.
  void HandOver() const;
  // Becomes readable when Receive() has work.
  int channel() const { return channel_.get(); }
  // Takes one request. Returns false once the worker has gone and none is left.
  bool Receive();

 private:
  Fd channel_;
  KeptItems items_;
};

// The worker's side, which leaves everything with systemd too. A holder that has been killed is no
// error. Safe for concurrent use.
class HeldDescriptorsClient {
 public:
  explicit HeldDescriptorsClient(int channel) : channel_(channel) {}

  // Call it once, first.
  KeptItems TakeOver() const;
  // They are safe when this returns. There is at least one.
  void Keep(const std::string& id, const std::string& record, const std::vector<int>& descriptors);
  void Drop(const std::string& id) { Keep(id, "", {}); }

 private:
  const int channel_;
  std::mutex mutex_;
};

}  // namespace dsec
