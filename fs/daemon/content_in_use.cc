#include "fs/daemon/content_in_use.h"

#include <algorithm>

#include "base/files.h"
#include "fs/client/hold.h"

namespace dsec {

std::vector<ContentInUse> FindContentInUse(const NodeRoot& root, LayerTable& layers,
                                           LeaseTable& leases, const TreeTable& trees) {
  std::map<Digest, ContentInUse> found;
  const auto add = [&](const StoreLease::Use& use, const std::vector<ChunkFetcher*>& stores) {
    ContentInUse& content = found.try_emplace(*use.name.digest(), ContentInUse{use}).first->second;
    for (ChunkFetcher* store : stores) {
      if (std::ranges::count(content.stores, store) == 0) content.stores.push_back(store);
    }
  };
  const auto add_mounted = [&](const StoreLease::Use& use) {
    if (const auto layer = layers.Find(*use.name.digest())) add(use, layer->source().fetchers());
  };
  for (const Hold& hold : ReadHolds(root.holds())) {
    BestEffort([&] {
      const std::vector<ChunkFetcher*> stores = layers.stores().Open(hold.stores);
      for (const StoreLease::Use& use : hold.uses) add(use, stores);
    });
  }
  for (const StoreLease::Use& use : leases.LayersInUse()) add_mounted(use);
  for (const TreeTable::Record& tree : trees.List()) {
    for (const LayerRef& name : tree.layers) add_mounted({name, tree.user.description});
  }

  std::vector<ContentInUse> contents;
  contents.reserve(found.size());
  for (auto& [digest, content] : found) contents.push_back(std::move(content));
  return contents;
}

}  // namespace dsec
