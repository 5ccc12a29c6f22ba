#include "launcher/fleet/report.h"

#include <openssl/hmac.h>

#include "base/error.h"
#include "base/text.h"
#include "launcher/runtime/projects.h"

namespace dsec {
namespace {

// Signs a node's name and URL with the token. Nodes send the token to each other's URLs, so write
// access to etcd must not be enough to publish a URL.
std::string Proof(const NodeReport& report, const std::string& token) {
  const std::string text = fmt::format("dsec node\n{}\n{}", report.name(), report.url());
  unsigned char code[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  if (HMAC(EVP_sha256(), token.data(), static_cast<int>(token.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(), code,
           &size) == nullptr) {
    Fail("OpenSSL cannot compute an HMAC");
  }
  return ToHex({reinterpret_cast<const char*>(code), size});
}

}  // namespace

Json LoadToJson(NodeLoad load) { return Json::array({load.sandboxes, load.memory_bytes}); }
NodeLoad LoadFromJson(const Json& pair) { return {pair.at(0), pair.at(1)}; }

NodeReport NodeReport::Parse(const Json& fields, const std::string& token) {
  try {
    if (const Json& protocol = fields.at("protocol"); protocol != kFleetProtocol) {
      Fail("it speaks protocol {}, and this DSec only {}; run DSec releases with the same protocol",
           Excerpt(ToText(protocol)), kFleetProtocol);
    }
    NodeReport report{fields.at("node"), fields.at("identity"), fields.at("incarnation"),
                      fields.at("sequence")};
    if (fields.at("proof") != Proof(report, token)) {
      Fail("it has another token; give every node of a fleet the same DSEC_TOKEN");
    }
    for (const auto& [name, load] : fields.at("projects").items())
      report.projects[name] = LoadFromJson(load);
    report.moved_in_from = fields.at("guests_from");
    // Read each field once, so that a missing one fails here rather than where it is used.
    CheckName(report.name(), "a node");
    std::ignore =
        std::tuple(report.is_cloud(), report.is_drained(), report.load(), report.capacity(),
                   report.node.at("backends").get<std::vector<std::string>>());
    return report;
  } catch (const Json::exception& error) {
    Fail("its report is malformed: {}", Excerpt(error.what()));
  }
}

Json NodeReport::ToJson(const std::string& token) const {
  Json fields;
  fields["protocol"] = kFleetProtocol;
  fields["node"] = node;
  fields["identity"] = identity;
  fields["incarnation"] = incarnation;
  fields["sequence"] = sequence;
  fields["proof"] = Proof(*this, token);
  fields["projects"] = Json::object();
  for (const auto& [name, used] : projects) fields["projects"][name] = LoadToJson(used);
  fields["guests_from"] = moved_in_from;
  return fields;
}

}  // namespace dsec
