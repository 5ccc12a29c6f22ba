#include "base/text.h"
#include "launcher/api/request.h"
#include "launcher/runtime/commit.h"
#include "layerstore/read/commits.h"

namespace dsec {
namespace {

std::shared_ptr<ObjectStore> StoreOfCommits(const Request& request) {
  return OpenStore(request.context().layers.usual().stores.front());
}

void CommitLayer(Request& request) {
  Sandbox& sandbox = request.sandbox();
  Fields body = request.Body();
  request.Reply(Commit(sandbox, ReadCommitRequest(body), request.caller().project,
                       request.context().layers.usual()));
}

void ListCommitted(Request& request) {
  const std::string prefix = request.Query("prefix").value_or("");
  Json reply;
  Json& list = reply["commits"] = Json::array();
  for (const CommitRecord& record :
       ListCommits(*StoreOfCommits(request), request.caller().project)) {
    if (!record.name.Label().starts_with(prefix)) continue;
    list.push_back({{"name", record.name.Label()},
                    {"digest", record.name.digest()->ToString()},
                    {"entries", record.entries},
                    {"bytes", record.bytes},
                    {"created", FormatTime(record.time)}});
  }
  request.Reply(reply);
}

void RemoveCommitted(Request& request) {
  const std::optional<std::string> name = request.Query("name");
  if (!name) Fail(ErrorKind::kUsage, "give the name to remove, as ?name=KIND/NAME:VERSION");
  RemoveCommit(*StoreOfCommits(request), request.caller().project, LayerRef::ParseTag(*name));
  request.ReplyDone();
}

}  // namespace

std::vector<Route> CommitRoutes() {
  return {{"POST", "/v1/sandboxes/*/commit", CommitLayer},
          {"GET", "/v1/commits", ListCommitted},
          {"DELETE", "/v1/commits", RemoveCommitted}};
}

}  // namespace dsec
