// What a node publishes about itself. docs/format.md describes it.
#pragma once

#include "launcher/limits/load.h"
#include "launcher/runtime/json.h"

namespace dsec {

// Of reports, and of the calls between nodes.
constexpr int kFleetProtocol = 2;

struct NodeReport {
  // Refuses one of another protocol, or from a node with another token.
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

  Json node;  // As the API has it.
  // The same for every server on one root, until the machine boots again.
  std::string identity;
  // New with each start of the server.
  std::string incarnation;
  uint64_t sequence = 0;
  std::map<std::string, NodeLoad> projects;
  // The other names that ids of its sandboxes end in.
  std::set<std::string> moved_in_from;
};

Json LoadToJson(NodeLoad load);
NodeLoad LoadFromJson(const Json& pair);

}  // namespace dsec
