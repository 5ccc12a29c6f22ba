#include "layerstore/gc/pack_usage.h"

#include <algorithm>

namespace dsec {

uint64_t PackUsage::Add(uint32_t layer, const Locations& locations) {
  std::vector<ChunkPlace> places;
  places.reserve(locations.chunks.size());
  for (size_t i = 0; i < locations.chunks.size(); ++i) places.push_back(locations.PlaceOf(i));
  std::ranges::sort(places, {},
                    [](const ChunkPlace& place) { return std::pair(place.pack, place.offset); });
  uint64_t bytes = 0;
  const std::scoped_lock lock(mutex_);
  for (auto place = places.begin(); place != places.end();) {
    const PackId pack = place->pack;
    Run run{place->offset, place->offset, layer};
    for (; place != places.end() && place->pack == pack && place->offset <= run.end; ++place) {
      run.end = std::max(run.end, place->offset + place->stored_size);
    }
    runs_[pack].push_back(run);
    bytes += run.end - run.begin;
  }
  return bytes;
}

uint64_t PackUsage::LiveBytes(const PackId& pack) const {
  uint64_t live = 0;
  Sweep(runs_.at(pack), [&](uint64_t bytes, const std::set<uint32_t>&) { live += bytes; });
  return live;
}

std::set<uint32_t> PackUsage::LayersOf(const PackId& pack) const {
  std::set<uint32_t> layers;
  for (const Run& run : runs_.at(pack)) layers.insert(run.layer);
  return layers;
}

std::map<uint32_t, uint32_t> PackUsage::LiveRuns(const PackId& pack) const {
  std::vector<Run> runs = runs_.at(pack);
  std::ranges::sort(runs, {}, &Run::begin);
  std::map<uint32_t, uint32_t> joined;
  for (const Run& run : runs) {
    if (joined.empty() || joined.rbegin()->second < run.begin) joined[run.begin] = run.end;
    joined.rbegin()->second = std::max(joined.rbegin()->second, run.end);
  }
  return joined;
}

void PackUsage::ForEachStretch(const Visitor& visit) const {
  for (const auto& [pack, runs] : runs_) Sweep(runs, visit);
}

// The runs of one layer never touch each other, so each boundary either adds that layer or removes
// it.
void PackUsage::Sweep(const std::vector<Run>& runs, const Visitor& visit) {
  std::vector<std::pair<uint32_t, uint32_t>> borders;
  for (const Run& run : runs) {
    borders.emplace_back(run.begin, run.layer);
    borders.emplace_back(run.end, run.layer);
  }
  std::ranges::sort(borders);
  std::set<uint32_t> layers;
  uint32_t last = 0;
  for (const auto& [offset, layer] : borders) {
    if (offset > last && !layers.empty()) visit(offset - last, layers);
    last = offset;
    if (layers.erase(layer) == 0) layers.insert(layer);
  }
}

}  // namespace dsec
