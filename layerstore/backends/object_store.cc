#include "layerstore/backends/object_store.h"

#include "base/error.h"

namespace dsec {
namespace {

// No valid object that is read whole is this large. The limit stops a broken server from filling
// memory.
constexpr uint64_t kMaxWholeObject = kGiB;

}  // namespace

std::vector<ObjectInfo> ObjectStore::Inventory(const std::string& folder) {
  std::vector<ObjectInfo> objects;
  Scan(folder, [&](const ObjectInfo& object) {
    objects.push_back(object);
    return true;
  });
  return objects;
}

std::vector<std::string> ObjectStore::List(const std::string& folder, size_t limit) {
  std::vector<std::string> keys;
  Scan(folder, [&](const ObjectInfo& object) {
    keys.push_back(object.key);
    return keys.size() < limit;
  });
  return keys;
}

std::string ObjectStore::Get(const std::string& key, const ReadOptions& options) {
  std::string object;
  Read(key, options, [&](std::string_view piece) {
    if (object.size() + piece.size() > kMaxWholeObject) {
      Fail(ErrorKind::kDamaged, "{} is larger than {}", key, FormatSize(kMaxWholeObject));
    }
    object += piece;
  });
  return object;
}

std::optional<std::string> ObjectStore::GetIfExists(const std::string& key,
                                                    const ReadOptions& options) {
  try {
    return Get(key, options);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound) throw;
    return std::nullopt;
  }
}

std::shared_ptr<ObjectStore> OpenStore(const std::string& address) {
  const StoreAddress parsed = StoreAddress::Parse(address);
  const std::string& location = parsed.location;
  if (location.starts_with("http://") || location.starts_with("https://")) {
    return OpenHttpStore(parsed);
  }
  if (location.starts_with("s3://")) return OpenS3Store(parsed);
  if (const size_t end = location.find("://"); end != std::string::npos && location[0] != '/') {
    Fail(ErrorKind::kUsage,
         "{}:// is not a kind of store; give a directory, s3://BUCKET/PREFIX or an http(s):// URL",
         location.substr(0, end));
  }
  return OpenDirectoryStore(location);
}

}  // namespace dsec
