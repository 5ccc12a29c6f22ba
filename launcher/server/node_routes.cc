#include "launcher/server/request.h"

namespace dsec {
namespace {

constexpr const char* kDescription =
#include "openapi.inc"
    ;

void GetDescription(Request& request) {
  request.exchange().Reply(200, "application/yaml", kDescription);
}

void GetMetrics(Request& request) {
  const ApiContext& context = request.context();
  ServerMetrics::Census census;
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

void GetNode(Request& request) {
  const Admission& admission = request.context().services.admission;
  Json node;
  node["version"] = DSEC_VERSION;
  for (const auto& [name, backend] : request.context().sandboxes.backends())
    node["backends"].push_back(name);
  node["sandboxes"] = admission.promised().sandboxes;
  node["max_sandboxes"] = admission.capacity().sandboxes;
  node["promised_memory_bytes"] = admission.promised().memory_bytes;
  node["max_promised_memory_bytes"] = admission.capacity().memory_bytes;
  request.Reply(node);
}

}  // namespace

std::vector<Route> NodeRoutes() {
  return {{"GET", "/metrics", GetMetrics},
          {"GET", "/v1/openapi.yaml", GetDescription},
          {"GET", "/v1/node", GetNode}};
}

}  // namespace dsec
