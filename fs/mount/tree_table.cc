#include "fs/mount/tree_table.h"

#include <algorithm>

#include "base/cleanup.h"
#include "base/process.h"
#include "fs/fuse/tree_operations.h"
#include "fs/log/log.h"

namespace dsec {

TreeTable::TreeTable(LayerTable& layers, int holder_channel)
    : layers_(layers), held_descriptors_(holder_channel) {
  for (auto& [id, item] : held_descriptors_.TakeOver()) {
    const std::scoped_lock lock(mutex_);
    Serve(id, DecodeSealed<Record>(item.bytes), std::move(item.descriptors.at(0)),
          item.descriptors.at(1));
  }
}

void TreeTable::Add(const std::string& id, const Record& record, Fd device) {
  const std::scoped_lock lock(mutex_);
  if (trees_.contains(id)) return;
  const Fd journal = RequestJournal::Make();
  held_descriptors_.Keep(id, EncodeSealed(record), {device.get(), journal.get()});
  Cleanup drop([&] { held_descriptors_.Drop(id); });
  Serve(id, record, std::move(device), journal);
  drop.Cancel();
  Log(Severity::kInfo, "tree_mounted",
      {{"environment", record.user.environment}, {"user", record.user.description}});
}

// Requires mutex_.
void TreeTable::Serve(const std::string& id, const Record& record, Fd device, const Fd& journal) {
  std::vector<std::shared_ptr<LayerDevice>> devices;
  devices.reserve(record.layers.size());
  for (const LayerRef& name : record.layers)
    devices.push_back(layers_.NewDevice(layers_.Open(name, record.stores)));
  const auto connection =
      ConnectTree(std::make_shared<ServedTree>(std::move(devices)), std::move(device), journal);
  connection->Start(std::clamp(CoreCount(), 2U, 4U), [this, id] {
    held_descriptors_.Drop(id);
    const std::scoped_lock lock(mutex_);
    trees_.erase(id);
  });
  trees_[id] = {record, connection};
}

std::vector<TreeTable::Record> TreeTable::List() const {
  std::vector<Record> records;
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, tree] : trees_) {
    if (tree.connection->IsMounted()) records.push_back(tree.record);
  }
  return records;
}

}  // namespace dsec
