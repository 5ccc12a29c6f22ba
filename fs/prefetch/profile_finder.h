// Finds the traces that may predict a layer's reads, and fits them to the layer. All of it blocks.
#pragma once

#include <set>

#include "fs/layer/layer.h"
#include "fs/prefetch/playback.h"

namespace dsec {

// Returns the layer's profile from the first of its stores that has one, extended with traces from
// `lender`. It is empty if there is none.
Profile FindProfile(const Layer& layer, const std::optional<Environment>& lender);

// The node keeps a copy of each profile, so that a warm start need not ask the store.
Profile ReadKeptProfile(const Layer& layer);
void KeepProfile(const Layer& layer, const Profile& profile);

// Returns traces of other layers that read `file`, preferably those of `command`. It leaves out the
// layers that are in `asked`.
std::vector<Trace> BorrowTraces(const Layer& layer, const Trace::File& file,
                                std::optional<uint64_t> command, const std::set<Digest>& asked);

// Starts to fetch the first chunks of a trace of this very layer, up to `bytes` when decompressed.
// That needs neither the metadata nor the chunk list, so it saves a round trip.
void FetchStartOfTrace(const Layer& layer, const Trace& trace, uint64_t bytes);

// Returns the chunks that the trace's job would read in this layer.
Playback FitToLayer(Layer& layer, const Trace& trace);

// Starts to fetch those of `chunks` that the node lacks, from the trace's pack if it has one.
void FetchChunks(const Layer& layer, const Trace& trace, const std::vector<IndexedChunk>& chunks);

}  // namespace dsec
