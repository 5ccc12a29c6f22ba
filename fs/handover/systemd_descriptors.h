// Uses systemd's file descriptor store to keep a node's mounts alive from one holder to the next.
// Without systemd, these functions do nothing.
#pragma once

#include <map>
#include <string>

#include "base/socket.h"

namespace dsec {

// Stores an item, which is a record with its descriptors. `id` may contain only letters and digits.
void StoreItem(const std::string& id, const std::string& record,
               const std::vector<int>& descriptors);
void DropStoredItem(const std::string& id);

// Returns the complete items that systemd passed to this process, by id. Incomplete items are
// dropped.
std::map<std::string, Message> TakeStoredItems();

}  // namespace dsec
