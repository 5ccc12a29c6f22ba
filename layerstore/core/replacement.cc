#include "layerstore/core/replacement.h"

#include <algorithm>

namespace dsec {
namespace {

auto FindPart(const Environment& environment, const Environment& part) {
  return std::ranges::search(environment.layers, part.layers, {}, &LayerRef::digest,
                             &LayerRef::digest);
}

template <typename T>
void FollowIfInherited(T& own, const T& old, const T& fresh) {
  if (own == old) own = fresh;
}

ProcessDefaults ReplacedDefaults(ProcessDefaults own, const ProcessDefaults& old,
                                 const ProcessDefaults& fresh) {
  for (const auto& [name, value] : old.variables) {
    if (own.variables.contains(name) && own.variables[name] == value) own.variables.erase(name);
  }
  own.variables.insert(fresh.variables.begin(), fresh.variables.end());
  // Directories that both have keep their places in PATH.
  std::erase_if(own.path_additions, [&](const std::string& added) {
    return std::ranges::count(old.path_additions, added) >
           std::ranges::count(fresh.path_additions, added);
  });
  ProcessDefaults added = {.path_additions = fresh.path_additions};
  std::erase_if(added.path_additions, [&](const std::string& directory) {
    return std::ranges::count(own.path_additions, directory) > 0;
  });
  own.Apply(added);
  FollowIfInherited(own.directory, old.directory, fresh.directory);
  FollowIfInherited(own.user, old.user, fresh.user);
  FollowIfInherited(own.entrypoint, old.entrypoint, fresh.entrypoint);
  FollowIfInherited(own.command, old.command, fresh.command);
  return own;
}

}  // namespace

bool Holds(const Environment& environment, const Environment& part) {
  return !FindPart(environment, part).empty();
}

Environment Replaced(const Environment& environment, const Environment& old,
                     const Environment& fresh) {
  const auto place = FindPart(environment, old);
  Environment result = environment;
  result.layers = {environment.layers.begin(), place.begin()};
  result.Stack({.architecture = fresh.architecture, .layers = fresh.layers});
  result.Stack({.layers = {place.end(), environment.layers.end()}});
  result.defaults = ReplacedDefaults(environment.defaults, old.defaults, fresh.defaults);
  FollowIfInherited(result.image_configuration, old.image_configuration, fresh.image_configuration);
  return result;
}

}  // namespace dsec
