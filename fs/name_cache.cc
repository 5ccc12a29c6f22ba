#include "fs/name_cache.h"

#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "layerstore/resolve.h"
#include "layerstore/sha256.h"

namespace dsec {
namespace {

Ref AskAndKeep(const StoreList& stores, const LayerRef& name, const Path& file) {
  try {
    Ref ref = LookUp(stores, name);
    BestEffort([&] { ReplaceFile(file, EncodeSealed(ref)); });
    return ref;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kNotFound) unlink(file.c_str());
    throw;
  }
}

}  // namespace

Ref NameCache::LookUp(const StoreList& stores, const LayerRef& name) const {
  const bool exact = name.digest().has_value();
  // A directory is no slower to ask than this cache, and then --force shows at once.
  if (name.Moves() || (!exact && stores.front()->IsLocal()) ||
      (exact && name.kind() && name.kind() != Kind::kEnvironment)) {
    return dsec::LookUp(stores, name);
  }
  std::string key = name.ToString();
  for (size_t i = 0; !exact && i < stores.size(); ++i) key += '\0' + stores[i]->Name();
  const Path file = directory_ / Sha256(key).Hex();

  std::optional<Ref> known;
  std::filesystem::file_time_type::duration age{};
  BestEffort([&] {
    age = std::chrono::abs(std::chrono::file_clock::now() - std::filesystem::last_write_time(file));
    known = Ref::Decode(ReadFile(file));
  });
  if (known && (exact || age < time_to_live_)) {
    // A name in steady use is refreshed before it expires, so that no start ever waits for it.
    if (!exact && age > time_to_live_ / 2) {
      background_.Run([=] { BestEffort([&] { AskAndKeep(stores, name, file); }); });
    }
    return *known;
  }
  try {
    return AskAndKeep(stores, name, file);
  } catch (const Error& error) {
    if (!known || error.kind() != ErrorKind::kUnavailable) throw;
    return *known;
  }
}

}  // namespace dsec
