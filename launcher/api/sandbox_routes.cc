#include "base/files.h"
#include "launcher/api/request.h"

namespace dsec {
namespace {

constexpr size_t kMaxCopies = 1024;
// Pausing and removing mostly wait for the kernel, so we use more threads than there are cores.
constexpr size_t kJobThreads = 32;
constexpr const char* kAsked = "a client asked";

void ReplyWithAll(const Request& request, const std::vector<std::shared_ptr<Sandbox>>& sandboxes) {
  Json reply;
  Json& list = reply["sandboxes"] = Json::array();
  for (const auto& sandbox : sandboxes) list.push_back(sandbox->Describe());
  request.Reply(reply);
}

std::vector<std::shared_ptr<Sandbox>> ListVisible(const Request& request, const Labels& labels) {
  auto sandboxes = request.context().sandboxes.List(labels);
  std::erase_if(sandboxes, [&](const auto& each) { return !request.MaySee(each->spec().project); });
  return sandboxes;
}

void Create(Request& request) {
  Fields body = request.Body();
  SandboxSpec spec = ReadCreateRequest(body, request.context().default_limits);
  body.ExpectNoMore();
  spec.project = request.caller().project;
  const auto [sandbox, is_new] =
      request.context().sandboxes.Create(std::move(spec), request.key_use());
  request.Reply(sandbox->Describe(), is_new ? 201 : 200);
}

void List(Request& request) {
  const SandboxTable& table = request.context().sandboxes;
  const std::string& name_here = request.context().identity.name;
  if (request.Query("node").value_or(name_here) != name_here) return ReplyWithAll(request, {});
  Labels labels;
  for (const auto& [name, text] : request.exchange().query()) {
    if (name != "label") continue;
    const size_t equals = text.find('=');
    if (equals == std::string::npos)
      Fail(ErrorKind::kUsage, "the label '{}' is not NAME=VALUE", Excerpt(text));
    const std::string value = text.substr(equals + 1);
    // The filter asks for two values of one label, which no sandbox can match.
    if (labels.try_emplace(text.substr(0, equals), value).first->second != value)
      return ReplyWithAll(request, {});
  }
  const std::optional<std::string> key = request.Query("key");
  if (!key) return ReplyWithAll(request, ListVisible(request, labels));
  std::vector<std::shared_ptr<Sandbox>> found;
  const auto keyed = table.FindKey(ScopedKey(request.caller().project, *key));
  if (keyed && keyed->spec().HasLabels(labels)) found.push_back(keyed);
  ReplyWithAll(request, found);
}

void ActOnJob(Request& request, const std::function<void(Sandbox&)>& act) {
  Fields body = request.Body();
  const Labels labels = body.TextMap("labels");
  body.ExpectNoMore();
  if (labels.empty()) Fail(ErrorKind::kUsage, "name the job by at least one label");
  const auto sandboxes = ListVisible(request, labels);
  std::vector<std::optional<std::string>> problems(sandboxes.size());
  ParallelFor(sandboxes.size(), kJobThreads, [&](size_t i) {
    try {
      act(*sandboxes[i]);
    } catch (const std::exception& error) {
      problems[i] = request.context().services.redactor(error.what());
    }
  });
  Json reply;
  reply["done"] = reply["failed"] = Json::array();
  for (size_t i = 0; i < sandboxes.size(); ++i) {
    const std::string& id = sandboxes[i]->spec().id;
    if (problems[i]) {
      reply["failed"].push_back({{"id", id}, {"message", *problems[i]}});
    } else {
      reply["done"].push_back(id);
    }
  }
  request.Reply(reply);
}

void PauseJob(Request& request) { ActOnJob(request, &Sandbox::Pause); }
void ResumeJob(Request& request) { ActOnJob(request, &Sandbox::ResumeIfPaused); }
void RemoveJob(Request& request) {
  ActOnJob(request, [&](Sandbox& sandbox) { request.context().sandboxes.Remove(sandbox, kAsked); });
}

void Get(Request& request) { request.Reply(request.sandbox().Describe()); }

void Remove(Request& request) {
  // Unlike sandbox(), FindSandbox() accepts a sandbox that is being removed, so we wait for that.
  request.context().sandboxes.Remove(*request.FindSandbox(), kAsked);
  request.ReplyDone();
}

void Pause(Request& request) {
  request.sandbox().Pause();
  Get(request);
}

void Resume(Request& request) {
  request.sandbox().ResumeIfPaused();
  Get(request);
}

void SetNetwork(Request& request) {
  Sandbox& sandbox = request.sandbox();
  Fields body = request.Body();
  const NetworkPolicy policy = ReadNetworkOptions(body);
  body.ExpectNoMore();
  request.context().networks.Check(policy);
  sandbox.SetNetwork(policy);
  Get(request);
}

void Fork(Request& request) {
  Sandbox& sandbox = request.sandbox();
  Fields body = request.Body();
  const uint64_t count = body.Count("count", 1, kMaxCopies).value_or(1);
  const auto key = body.Text("key", kMaxKeyBytes - std::string_view("/1023").size());
  const Labels labels = body.TextMap("labels");
  body.ExpectNoMore();
  ReplyWithAll(request,
               request.context().sandboxes.Fork(sandbox, count, key, request.key_use(), labels));
}

// Only a node outside a fleet gets here. In a fleet, Moves::Send() handles this route.
void RefuseMoveWithoutFleet(Request& request) {
  request.RequireOperator();
  request.sandbox();
  FailConflict("this node is in no fleet, so there is nowhere to move to; see `dsec serve --etcd`");
}

std::string ProjectInLog(const Fd& file) {
  const MappedFile log(PathOfFd(file.get()));
  const Json created = Json::parse(log.bytes().substr(0, log.bytes().find('\n')), nullptr, false);
  return created.contains("sandbox") ? created["sandbox"].value("project", kOperator) : kOperator;
}

void GetLog(Request& request) {
  const std::string& id = request.exchange().path().at(2);
  const Fd file = request.context().services.logs.OpenLog(id);
  if (!request.MaySee(kOperator) && !request.MaySee(ProjectInLog(file))) {
    Fail(ErrorKind::kNotFound, "there is no log of sandbox {}; it may have aged out", id);
  }
  request.exchange().BeginReply(200, "application/x-ndjson");
  // Send only complete lines, to leave out a record that is still being written. A line may be too
  // long to hold in memory, so we first find its end and then read it again.
  std::string buffer(256 * kKiB, '\0');
  const auto read = [&](uint64_t offset) {
    return std::string_view(buffer.data(), ReadUpToAt(file.get(), buffer, offset, "the log"));
  };
  for (uint64_t sent = 0, seen = 0;;) {
    const std::string_view part = read(seen);
    if (part.empty()) return;
    const size_t newline = part.rfind('\n');
    const uint64_t whole = newline == std::string_view::npos ? sent : seen + newline + 1;
    seen += part.size();
    while (sent < whole) {
      const std::string_view again = read(sent).substr(0, whole - sent);
      if (again.empty()) Fail("the log has shrunk");
      request.exchange().Write(again);
      sent += again.size();
    }
  }
}

}  // namespace

std::vector<Route> SandboxRoutes() {
  return {{"POST", "/v1/sandboxes", Create},
          {"GET", "/v1/sandboxes", List},
          {"POST", "/v1/jobs/pause", PauseJob},
          {"POST", "/v1/jobs/resume", ResumeJob},
          {"POST", "/v1/jobs/remove", RemoveJob},
          {"GET", "/v1/sandboxes/*", Get},
          {"DELETE", "/v1/sandboxes/*", Remove},
          {"POST", "/v1/sandboxes/*/pause", Pause},
          {"POST", "/v1/sandboxes/*/resume", Resume},
          {"PUT", "/v1/sandboxes/*/network", SetNetwork},
          {"POST", "/v1/sandboxes/*/fork", Fork},
          {"POST", "/v1/sandboxes/*/move", RefuseMoveWithoutFleet},
          {"GET", "/v1/sandboxes/*/log", GetLog}};
}

}  // namespace dsec
