// Selects names in a store by shell pattern and by age.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "layerstore/backends/object_store.h"
#include "layerstore/read/refs.h"

namespace dsec {

// Whether `text` contains `*`, `?` or `[`.
bool IsPattern(std::string_view text);

// Lists the store at most once for each folder that a pattern starts with.
class NameMatcher {
 public:
  explicit NameMatcher(ObjectStore& store) : store_(store) {}

  // `*` also matches '/', and a pattern with no ':' matches every version.
  std::vector<LayerRef> Match(const std::string& pattern);
  // Expands an ENV whose parts may be patterns. A pattern that matches nothing is an error.
  std::vector<LayerRef> Expand(const std::string& environment);
  std::vector<LayerRef> Expand(const std::vector<std::string>& environments);

 private:
  ObjectStore& store_;
  std::map<std::string, std::vector<LayerRef>> listed_;
};

// Which versions to spare when removing names.
struct Retention {
  // Spares what was published less than this long ago.
  std::optional<Duration> older_than;
  // Spares this many of the newest versions of each NAME, among the refs given.
  size_t keep_last = 0;

  // Returns the refs that are not spared, oldest first within each NAME.
  std::vector<Ref> Expired(std::vector<Ref> refs, int64_t now) const;
};

}  // namespace dsec
