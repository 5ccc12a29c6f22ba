#include "launcher/api/request.h"

namespace dsec {
namespace {

constexpr const char* kDescription =
#include "openapi.inc"
    ;

void GetDescription(Request& request) {
  request.exchange().Reply(200, "application/yaml", kDescription);
}

void GetMetrics(Request& request) {
  request.RequireOperator();
  const ApiContext& context = request.context();
  ServerMetrics::SandboxCounts census;
  for (const auto& [backend, unused] : context.sandboxes.backends()) {
    for (const char* state : {"running", "paused", "failed"}) census[{backend, state}] = 0;
  }
  for (const auto& sandbox : context.sandboxes.List()) {
    const auto kind = census.find({sandbox->spec().backend, sandbox->state()});
    if (kind != census.end()) ++kind->second;
  }
  request.exchange().Reply(200, "text/plain; version=0.0.4",
                           context.services.metrics.Render(census, context.services.admission));
}

void GetNode(Request& request) { request.Reply(DescribeNode(request.context())); }

void ListNodes(Request& request) {
  request.RequireOperator();
  request.Reply({{"nodes", Json::array({DescribeNode(request.context())})}});
}

void Drain(Request& request) {
  request.RequireOperator();
  request.Body().ExpectNoMore();
  const ApiContext& context = request.context();
  if (const std::string& name = request.exchange().path().at(2); name != context.identity.name) {
    Fail(ErrorKind::kNotFound, "there is no node {}; `dsec nodes` lists them", Excerpt(name));
  }
  context.services.admission.SetDrained(request.exchange().method() == "PUT");
  GetNode(request);
}

void GetUses(Request& request) {
  request.RequireOperator();
  request.Reply({{"uses", request.context().services.uses.counts()}});
}

}  // namespace

Json DescribeNode(const ApiContext& context) {
  const Admission& admission = context.services.admission;
  Json node;
  node["name"] = context.identity.name;
  node["url"] = context.identity.url;
  node["tier"] = context.identity.tier;
  node["state"] = admission.drained() ? "drained" : "ready";
  node["version"] = DSEC_VERSION;
  for (const auto& [name, backend] : context.sandboxes.backends()) {
    if (backend->is_installed()) node["backends"].push_back(name);
  }
  node["sandboxes"] = admission.promised().sandboxes;
  node["max_sandboxes"] = admission.capacity().sandboxes;
  node["promised_memory_bytes"] = admission.promised().memory_bytes;
  node["max_promised_memory_bytes"] = admission.capacity().memory_bytes;
  return node;
}

std::vector<Route> NodeRoutes() {
  return {{"GET", "/metrics", GetMetrics},     {"GET", "/v1/openapi.yaml", GetDescription},
          {"GET", "/v1/node", GetNode},        {"GET", "/v1/nodes", ListNodes},
          {"PUT", "/v1/nodes/*/drain", Drain}, {"DELETE", "/v1/nodes/*/drain", Drain},
          {"GET", "/v1/uses", GetUses}};
}

}  // namespace dsec
