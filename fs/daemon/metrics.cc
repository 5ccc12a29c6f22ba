#include "fs/daemon/metrics.h"

#include <prometheus/exposer.h>
#include <prometheus/text_serializer.h>

#include "base/error.h"

namespace dsec {
namespace {

using prometheus::MetricType;
using Families = std::vector<prometheus::MetricFamily>;

struct Definition {
  const char* counter;
  const char* name;
  const char* help;
  double scale = 1;
};

constexpr Definition kDefinitions[] = {
    {"reads", "reads_total", "Reads that the kernel asked for"},
    {"read_errors", "read_errors_total", "Reads that were answered with EIO"},
    {"waits", "read_waits_total", "Reads that waited for a store"},
    {"wait_microseconds", "read_wait_seconds_total", "The total time that reads waited for a store",
     1e-6},
    {"waiting", "reads_waiting", "Reads that are waiting for a store now"},
    {"fetched_bytes", "fetched_bytes_total", "Bytes read from stores"},
    {"requests", "store_requests_total", "Requests to stores"},
    {"failed_requests", "store_failures_total", "Requests that met an outage or a refusal"},
    {"cache_bytes", "cache_bytes", "Bytes in the disk cache"},
    {"cache_capacity", "cache_capacity_bytes", "The capacity of the disk cache"},
    {"started", "start_time_seconds",
     "When the worker started, which is also when the counters were reset"}};

// These exist for each layer and for each store.
constexpr Definition kTrafficDefinitions[] = {
    {"fetched_bytes", "fetched_bytes_total", "Bytes fetched"},
    {"requests", "fetches_total", "Requests that were sent"},
    {"failed_requests", "fetch_failures_total", "Requests that failed"},
    {"waits", "read_waits_total", "Reads that waited"},
    {"wait_microseconds", "read_wait_seconds_total", "The total time that reads waited", 1e-6},
    {"read_errors", "read_errors_total", "Reads that were answered with EIO"}};

prometheus::MetricFamily Family(const std::string& name, const char* help) {
  return {"dsecfsd_" + name, help,
          name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge};
}

prometheus::ClientMetric& AddValue(prometheus::MetricFamily& family, double value) {
  prometheus::ClientMetric& metric = family.metric.emplace_back();
  metric.counter.value = metric.gauge.value = value;
  return metric;
}

Families FamiliesOf(protocol::Status::Reply status) {
  Families families;
  const auto add = [&](const std::string& name, const char* help, double value) {
    AddValue(families.emplace_back(Family(name, help)), value);
  };
  for (const auto& [counter, name, help, scale] : kDefinitions)
    add(name, help, static_cast<double>(status.counters[counter]) * scale);
  add("cache_failing", "1 while chunks cannot be cached, as on a full disk",
      status.cache_problem.empty() ? 0 : 1);
  add("layers", "Layers that are mounted", static_cast<double>(status.layers.size()));
  add("mounts", "Mounts and sandboxes that use the mounted layers",
      static_cast<double>(status.users.size()));
  for (const std::string kind : {"layer", "store"}) {
    auto each = status.CountersOfEach(kind);
    for (const auto& [counter, name, help, scale] : kTrafficDefinitions) {
      prometheus::MetricFamily& family = families.emplace_back(Family(kind + "_" + name, help));
      for (auto& [owner, counters] : each)
        AddValue(family, static_cast<double>(counters[counter]) * scale).label = {{kind, owner}};
    }
  }
  return families;
}

struct StatusCollector final : prometheus::Collectable {
  Families Collect() const override { return FamiliesOf(status()); }

  std::function<protocol::Status::Reply()> status;
  std::optional<prometheus::Exposer> exposer;
};

}  // namespace

std::string FormatMetrics(const protocol::Status::Reply& status) {
  return prometheus::TextSerializer().Serialize(FamiliesOf(status));
}

std::shared_ptr<void> ExposeMetrics(const std::string& address,
                                    std::function<protocol::Status::Reply()> status) {
  const auto source = std::make_shared<StatusCollector>();
  source->status = std::move(status);
  if (!BestEffort([&] { source->exposer.emplace(address); })) {
    Fail(
        "cannot listen on {} for metrics; check that the address belongs to this machine and that "
        "the port is free",
        address);
  }
  source->exposer->RegisterCollectable(source);
  return source;
}

}  // namespace dsec
