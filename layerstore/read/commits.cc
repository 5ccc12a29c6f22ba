#include "layerstore/read/commits.h"

#include <algorithm>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"

namespace dsec {
namespace {

std::optional<CommitRecord> ReadCurrentCommit(ObjectStore& store, const std::string& key) {
  try {
    auto record = DecodeSealed<CommitRecord>(store.Get(key, {.revalidate = true}));
    if (ReadRef(store, record.name).name == record.name) return record;
  } catch (const Error& error) {
    if (!error.IsLoss()) throw;
  }
  return std::nullopt;
}

}  // namespace

void RecordCommit(ObjectStore& store, const std::string& project, const CommitRecord& record) {
  store.Put(keys::Commit(project, record.name), EncodeSealed(record));
}

std::vector<CommitRecord> ListCommits(ObjectStore& store, const std::string& project) {
  const std::vector<std::string> stored = store.List(keys::Commits(project));
  std::vector<CommitRecord> records(stored.size());
  ParallelFor(stored.size(), kObjectsAtOnce, [&](size_t i) {
    records[i] = ReadCurrentCommit(store, stored[i]).value_or(CommitRecord());
  });
  std::erase_if(records, [](const CommitRecord& record) { return !record.name.digest(); });
  std::ranges::sort(records, {},
                    [](auto& record) { return std::pair(record.time, record.name.Label()); });
  return records;
}

void RemoveCommit(ObjectStore& store, const std::string& project, const LayerRef& tag) {
  if (!store.Size(keys::Ref(tag)))
    Fail(ErrorKind::kNotFound, "nothing is committed as {}", tag.Label());
  const Ref ref = ReadRef(store, tag);
  RequireOwnTag(Alone(store), tag, project);
  // The operator's own layers carry no mark, so only a record tells a commit from a base.
  const std::string key = keys::Commit(project, tag);
  if (project.empty() && tag.kind() != Kind::kSnapshot && !ReadCurrentCommit(store, key)) {
    Fail(ErrorKind::kForbidden, "{} was not committed; remove it with `mkdsec-layer rm`",
         tag.Label());
  }
  RemoveRef(store, ref.name);
  store.Delete(key);
}

}  // namespace dsec
