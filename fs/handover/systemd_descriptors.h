// systemd's store of descriptors, which keeps a node's mounts alive from one holder to the next.
// Without systemd, nothing is stored and nothing is found.
#pragma once

#include <map>
#include <string>

#include "base/socket.h"

namespace dsec {

// An item is a record with its descriptors. `id` has letters and digits alone.
void StoreItem(const std::string& id, const std::string& record,
               const std::vector<int>& descriptors);
void DropStoredItem(const std::string& id);

// The whole items that systemd has passed to this process, by id. It drops the others.
std::map<std::string, Message> TakeStoredItems();

}  // namespace dsec
