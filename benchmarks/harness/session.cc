#include "benchmarks/harness/session.h"

#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "benchmarks/harness/measure.h"

namespace dsec {

Session::Session(const Path& parent, const std::optional<std::string>& request_log)
    : log_(request_log ? Open(*request_log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND) : Fd()),
      scratch_(parent.empty() ? parent : canonical(parent)) {
  EnterPrivateMountNamespace();
  scratch_mount_ = Mount(scratch(), scratch(), "", MS_BIND);
  ThrowOnInterrupt();
  // Daemons become children of this process, so that their full cost is known when they exit.
  Check(prctl(PR_SET_CHILD_SUBREAPER, 1), "cannot adopt daemons");
  // A burst needs several descriptors for each sandbox.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  // The shaped stores are on loopback, where no proxy could reach them.
  for (const char* name : {"no_proxy", "NO_PROXY"}) {
    const char* hosts = std::getenv(name);
    if (hosts != nullptr && std::string_view(hosts) == "*") continue;
    setenv(name, fmt::format("127.0.0.1,{}", hosts != nullptr ? hosts : "localhost").c_str(), 1);
  }
  MakeDirectories(scratch() / "served");
}

Path Session::NewDirectory() const {
  Path directory = scratch() / RandomHex(4);
  MakeDirectories(directory);
  return directory;
}

void Session::Settle() const { syncfs(Open(scratch(), O_RDONLY).get()); }

void Session::Publish(const std::string& key, const Path& target) const {
  const Path link = scratch() / "served" / key;
  MakeDirectories(link.parent_path());
  if (!is_symlink(link)) create_symlink(absolute(target), link);
}

std::string Session::Url(const Shape& shape, const std::string& key) {
  return StoreOf(shape).url() + "/" + key;
}

Sample Session::CountTraffic(const Shape& shape, const std::function<Sample()>& work) {
  const ShapedStore& store = StoreOf(shape);
  const auto take_served = [this] {
    const std::scoped_lock lock(mutex_);
    return std::exchange(served_, {});
  };
  const ShapedStore::Counters before = store.counters();
  take_served();
  Sample sample = work();
  const ShapedStore::Counters after = store.counters();
  sample.requests = static_cast<double>(after.requests - before.requests);
  sample.fetched_bytes = static_cast<double>(after.bytes - before.bytes);

  const std::vector<ServedRequest> from_packs = take_served();
  sample.details["distinct_pack_bytes"] = static_cast<double>(DistinctBytes(from_packs));
  double& pack_bytes = sample.details["pack_bytes"];
  for (const ServedRequest& request : from_packs) pack_bytes += static_cast<double>(request.bytes);
  return sample;
}

void Session::Log(const std::string& line) const {
  if (log_) WriteAll(log_.get(), line + "\n", "the request log");
}

ShapedStore& Session::StoreOf(const Shape& shape) {
  std::unique_ptr<ShapedStore>& store = stores_[shape.name];
  if (store) return *store;
  const auto on_request = [this](const ServedRequest& request) {
    if (log_) Log(request.ToString());
    const std::scoped_lock lock(mutex_);
    if (request.path.find("/packs/") != std::string::npos) served_.push_back(request);
  };
  store = std::make_unique<ShapedStore>(
      scratch() / "served", ShapedStore::Options{.shape = shape, .on_request = on_request});
  return *store;
}

uint64_t DistinctBytes(std::vector<ServedRequest> requests) {
  std::ranges::sort(requests, {}, &ServedRequest::offset);
  std::map<std::string, uint64_t> covered_until;
  uint64_t bytes = 0;
  for (const ServedRequest& request : requests) {
    uint64_t& covered = covered_until[request.path];
    const uint64_t begin = std::max(covered, request.offset);
    covered = std::max(covered, request.offset + request.bytes);
    bytes += covered - begin;
  }
  return bytes;
}

}  // namespace dsec
