#include "tools/dsec-snapshotter/service.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>
#include <snapshots.grpc.pb.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/socket.h"
#include "base/text.h"
#include "fs/log/log.h"

namespace dsec {
namespace {

namespace wire = containerd::services::snapshots::v1;
using grpc::ServerContext;
using grpc::Status;

constexpr int kInfosInMessage = 100;
constexpr Duration kShutdownPatience = std::chrono::seconds(5);

grpc::StatusCode CodeOf(const Error& error) {
  switch (error.kind()) {
    case ErrorKind::kNotFound:
      return grpc::NOT_FOUND;
    case ErrorKind::kUsage:
      return grpc::INVALID_ARGUMENT;
    case ErrorKind::kConflict:
      return error.error_number() == EEXIST ? grpc::ALREADY_EXISTS : grpc::FAILED_PRECONDITION;
    default:
      return grpc::UNKNOWN;
  }
}

Status Answer(const std::function<void()>& call) {
  try {
    call();
    return Status::OK;
  } catch (const std::exception& error) {
    const auto* ours = dynamic_cast<const Error*>(&error);
    const grpc::StatusCode code = ours != nullptr ? CodeOf(*ours) : grpc::UNKNOWN;
    if (code == grpc::UNKNOWN) Log(Severity::kError, "call_failed", {{"error", error.what()}});
    return {code, Printable(error.what())};
  }
}

Labels LabelsOf(const auto& message) { return {message.labels().begin(), message.labels().end()}; }

void Put(const SnapshotMount& mount, wire::MountList* list) {
  wire::MountList::Entry& entry = *list->add_mounts();
  entry.set_type(mount.type);
  entry.set_source(mount.source);
  for (const std::string& option : mount.options) entry.add_options(option);
}

void Put(int64_t milliseconds, wire::Info::Time* time) {
  time->set_seconds(milliseconds / 1000);
  time->set_nanos(static_cast<int32_t>(milliseconds % 1000 * 1'000'000));
}

void Put(const Snapshot& snapshot, wire::Info* info) {
  info->set_name(snapshot.name);
  info->set_parent(snapshot.parent);
  info->set_kind(snapshot.kind);
  Put(snapshot.created, info->mutable_created());
  Put(snapshot.updated, info->mutable_updated());
  info->mutable_labels()->insert(snapshot.labels.begin(), snapshot.labels.end());
}

// containerd applies its clients' filters itself. It sends only one, when it looks for the snapshot
// that Prepare said exists.
std::optional<std::string> ChainIn(const wire::Query& query) {
  const std::string start = fmt::format(R"(labels."{}"==)", kChainLabel);
  if (query.filters().empty()) return std::nullopt;
  if (query.filters_size() > 1 || !query.filters(0).starts_with(start)) {
    Fail(ErrorKind::kUsage, "DSec filters snapshots only by the label {}", kChainLabel);
  }
  return std::string(Split(query.filters(0), ',').front().substr(start.size()));
}

class SnapshotService final : public wire::Snapshots::Service {
 public:
  explicit SnapshotService(Snapshotter& snapshotter) : snapshotter_(snapshotter) {}

  Status Prepare(ServerContext* /*context*/, const wire::Creation* request,
                 wire::MountList* reply) override {
    return Answer([&] {
      Put(snapshotter_.Prepare(request->key(), request->parent(), LabelsOf(*request)), reply);
    });
  }

  Status View(ServerContext* /*context*/, const wire::Creation* request,
              wire::MountList* reply) override {
    return Answer([&] {
      Put(snapshotter_.View(request->key(), request->parent(), LabelsOf(*request)), reply);
    });
  }

  Status Mounts(ServerContext* /*context*/, const wire::Key* request,
                wire::MountList* reply) override {
    return Answer([&] { Put(snapshotter_.Mounts(request->key()), reply); });
  }

  Status Commit(ServerContext* /*context*/, const wire::Commitment* request,
                wire::Nothing* /*reply*/) override {
    return Answer(
        [&] { snapshotter_.Commit(request->name(), request->key(), LabelsOf(*request)); });
  }

  Status Remove(ServerContext* /*context*/, const wire::Key* request,
                wire::Nothing* /*reply*/) override {
    return Answer([&] { snapshotter_.Remove(request->key()); });
  }

  Status Stat(ServerContext* /*context*/, const wire::Key* request, wire::OneInfo* reply) override {
    return Answer([&] { Put(snapshotter_.Stat(request->key()), reply->mutable_info()); });
  }

  Status Update(ServerContext* /*context*/, const wire::Change* request,
                wire::OneInfo* reply) override {
    const auto& fields = request->mask().fields();
    return Answer([&] {
      Put(snapshotter_.Update(request->info().name(), LabelsOf(request->info()),
                              {fields.begin(), fields.end()}),
          reply->mutable_info());
    });
  }

  Status List(ServerContext* /*context*/, const wire::Query* request,
              grpc::ServerWriter<wire::ManyInfos>* stream) override {
    return Answer([&] {
      wire::ManyInfos some;
      for (const Snapshot& snapshot : snapshotter_.List(ChainIn(*request))) {
        Put(snapshot, some.add_infos());
        if (some.infos_size() == kInfosInMessage) stream->Write(std::exchange(some, {}));
      }
      if (some.infos_size() > 0) stream->Write(some);
    });
  }

  Status Usage(ServerContext* /*context*/, const wire::Key* request,
               wire::DiskUse* reply) override {
    return Answer([&] {
      const SnapshotUsage usage = snapshotter_.Usage(request->key());
      reply->set_bytes(usage.bytes);
      reply->set_inodes(usage.inodes);
    });
  }

  Status Cleanup(ServerContext* /*context*/, const wire::Nothing* /*request*/,
                 wire::Nothing* /*reply*/) override {
    return Answer([&] { snapshotter_.CleanUp(); });
  }

 private:
  Snapshotter& snapshotter_;
};

}  // namespace

Cleanup ServeSnapshots(Snapshotter& snapshotter, const Path& socket) {
  MakeDirectories(socket.parent_path());
  if (is_socket(socket) && ConnectTo(socket))
    Fail("another program serves {}; choose another --address", socket.native());
  const auto service = std::make_shared<SnapshotService>(snapshotter);
  grpc::ServerBuilder builder;
  builder.AddListeningPort("unix:" + socket.native(), grpc::InsecureServerCredentials());
  builder.RegisterService(service.get());
  const std::shared_ptr<grpc::Server> server = builder.BuildAndStart();
  if (!server)
    Fail("cannot listen at {}; give --address a path of under 108 bytes that nothing else has",
         socket.native());
  Check(chmod(socket.c_str(), 0600), "cannot protect {}", socket.native());
  return Cleanup([service, server] {
    server->Shutdown(std::chrono::system_clock::now() + kShutdownPatience);
    server->Wait();
  });
}

}  // namespace dsec
