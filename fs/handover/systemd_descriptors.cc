#include "fs/handover/systemd_descriptors.h"

#include <sys/mman.h>
#include <systemd/sd-daemon.h>

#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "layerstore/core/codec.h"

namespace dsec {
namespace {

// systemd does not preserve the order of descriptors, so each part of an item has its own name.
// Part 0 is a file that holds the record and the number of other parts.
constexpr size_t kMaxParts = 8;

struct ItemHead {
  uint64_t count = 0;
  std::string record;
  static void Fields(auto& self, auto& visit) { visit(self.count, self.record); }
};

bool HasManager() {
  const char* socket = std::getenv("NOTIFY_SOCKET");
  return socket != nullptr && *socket != '\0';
}

std::string NameOfPart(const std::string& id, size_t part) {
  return fmt::format("{}-{}", id, part);
}

void StorePart(const std::string& name, int descriptor) {
  sd_pid_notify_with_fds(0, 0, ("FDSTORE=1\nFDPOLL=0\nFDNAME=" + name).c_str(), &descriptor, 1);
}

}  // namespace

void StoreItem(const std::string& id, const std::string& record,
               const std::vector<int>& descriptors) {
  if (!HasManager()) return;
  DropStoredItem(id);
  const Fd head(Check(memfd_create("dsec-record", MFD_CLOEXEC), "cannot make a memory file"));
  WriteAll(head.get(), EncodeFields(ItemHead{descriptors.size(), record}), "a memory file");
  StorePart(NameOfPart(id, 0), head.get());
  for (size_t i = 0; i < descriptors.size(); ++i) StorePart(NameOfPart(id, i + 1), descriptors[i]);
}

void DropStoredItem(const std::string& id) {
  for (size_t part = 0; part < kMaxParts && HasManager(); ++part) {
    sd_notify(0, ("FDSTOREREMOVE=1\nFDNAME=" + NameOfPart(id, part)).c_str());
  }
}

std::map<std::string, Message> TakeStoredItems() {
  char** names = nullptr;
  const int count = sd_listen_fds_with_names(/*unset_environment=*/1, &names);
  std::map<std::string, Fd> parts;
  std::map<std::string, Message> items;
  for (int i = 0; i < count; ++i) {
    const std::string name = names[i];
    std::free(names[i]);
    parts[name] = Fd(SD_LISTEN_FDS_START + i);
    items[name.substr(0, name.find('-'))];
  }
  std::free(static_cast<void*>(names));

  for (auto item = items.begin(); item != items.end();) {
    const bool whole = BestEffort([&] {
      const auto head = DecodeFields<ItemHead>(
          ReadFile(PathOfFd(parts.at(NameOfPart(item->first, 0)).get())), "stored record");
      item->second.bytes = head.record;
      for (size_t i = 1; i <= head.count; ++i)
        item->second.descriptors.push_back(std::move(parts.at(NameOfPart(item->first, i))));
    });
    if (!whole) DropStoredItem(item->first);
    item = whole ? std::next(item) : items.erase(item);
  }
  return items;
}

}  // namespace dsec
