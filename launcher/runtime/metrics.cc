#include "launcher/runtime/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace dsec {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;

Histogram::BucketBoundaries Buckets() {
  return {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600};
}

}  // namespace

struct ServerMetrics::Families {
  Family<Counter> responses{"dsec_http_responses_total", "Responses; 503 is a refusal", {}};
  Family<Histogram> creations{"dsec_create_seconds", "From a request to a running sandbox", {}};
  Family<Counter> failures{"dsec_sandbox_failures_total", "Sandboxes that ended by themselves", {}};
  Family<Counter> commands{"dsec_commands_total", "Commands and calls that have ended", {}};
  Family<Histogram> durations{"dsec_command_seconds", "From a command's start to its result", {}};
};

ServerMetrics::ServerMetrics() : families_(std::make_unique<Families>()) {}
ServerMetrics::~ServerMetrics() = default;

void ServerMetrics::CountResponse(int status) {
  families_->responses.Add({{"status", std::to_string(status)}}).Increment();
}

void ServerMetrics::CountCreation(const std::string& backend, double seconds) {
  families_->creations.Add({{"backend", backend}}, Buckets()).Observe(seconds);
}

void ServerMetrics::CountFailedSandbox(const std::string& backend) {
  families_->failures.Add({{"backend", backend}}).Increment();
}

void ServerMetrics::CountCommand(const std::string& backend, const std::string& outcome,
                                 double seconds) {
  families_->commands.Add({{"backend", backend}, {"outcome", outcome}}).Increment();
  families_->durations.Add({{"backend", backend}}, Buckets()).Observe(seconds);
}

std::string ServerMetrics::Render(const SandboxCounts& census, const Admission& admission) const {
  std::vector<prometheus::MetricFamily> all;
  const auto add = [&](const prometheus::Collectable& family) {
    std::ranges::move(family.Collect(), std::back_inserter(all));
  };
  const auto add_gauge = [&](const char* name, const char* help, uint64_t value) {
    Family<Gauge> family(name, help, {});
    family.Add({}).Set(static_cast<double>(value));
    add(family);
  };
  Family<Gauge> sandboxes("dsec_sandboxes", "Sandboxes on this node", {});
  for (const auto& [kind, count] : census) {
    sandboxes.Add({{"backend", kind.first}, {"state", kind.second}})
        .Set(static_cast<double>(count));
  }
  add(sandboxes);
  add_gauge("dsec_max_sandboxes", "The most that it takes", admission.capacity().sandboxes);
  add_gauge("dsec_promised_memory_bytes", "Their memory limits", admission.promised().memory_bytes);
  add_gauge("dsec_max_promised_memory_bytes", "The most that it promises",
            admission.capacity().memory_bytes);
  add(families_->responses);
  add(families_->creations);
  add(families_->failures);
  add(families_->commands);
  add(families_->durations);
  return prometheus::TextSerializer().Serialize(all);
}

}  // namespace dsec
