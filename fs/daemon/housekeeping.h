// Limits the growth of the metadata, the name cache and the log under a node's root.
#pragma once

#include "base/units.h"
#include "fs/client/node_root.h"
#include "fs/layer/layer_table.h"

namespace dsec {

// Removes the metadata of layers that have not been used for `time_to_live`. It then removes the
// least recently used until the rest takes at most `limit` bytes. Layers in use are kept, and do
// not count towards the limit.
void TrimMetadata(const NodeRoot& root, LayerTable& layers, Duration time_to_live, uint64_t limit);

// Removes cached names that have not been looked up for `time_to_live`.
void TrimNames(const NodeRoot& root, Duration time_to_live);

// If the log is large, copies it to a second file and truncates it. Writers append, so they need
// not reopen it.
void RotateLog(const NodeRoot& root);

}  // namespace dsec
