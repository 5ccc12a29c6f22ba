// The report that a node publishes about itself. docs/format.md describes its format.
#pragma once

#include "launcher/limits/load.h"
#include "launcher/runtime/json.h"

namespace dsec {

// The version of the report format, and of the calls between nodes.
constexpr int kFleetProtocol = 2;

struct NodeReport {
  // Throws if the report has another protocol version, or comes from a node with another token.
  static NodeReport Parse(const Json& fields, const std::string& token);
  Json ToJson(const std::string& token) const;

  std::string name() const { return node.at("name"); }
  std::string url() const { return node.at("url"); }
  bool is_cloud() const { return node.at("tier") == "cloud"; }
  bool is_drained() const { return node.at("state") == "drained"; }
  NodeLoad load() const { return {node.at("sandboxes"), node.at("promised_memory_bytes")}; }
  NodeLoad capacity() const {
    return {node.at("max_sandboxes"), node.at("max_promised_memory_bytes")};
  }

  Json node;  // The API's Node object.
  // Identifies the root directory. It survives a restart of the server, but not a reboot.
  std::string identity;
  // A random value that changes each time the server starts.
  std::string incarnation;
  uint64_t sequence = 0;
  std::map<std::string, NodeLoad> projects;
  // The other nodes on which this node's sandboxes were created, as named in their ids.
  std::set<std::string> moved_in_from;
};

Json LoadToJson(NodeLoad load);
NodeLoad LoadFromJson(const Json& pair);

}  // namespace dsec
