#include "protocol/plain_json.hpp"

#include <gtest/gtest.h>

#include <random>

#include <nlohmann/json.hpp>

namespace profrun::protocol {
namespace {

using Json = nlohmann::json;

Json rebuilt(const JsonNode& node) {
  Json json = node.type == JsonNode::Type::array ? Json::array() : Json::object();
  switch (node.type) {
    case JsonNode::Type::null: return nullptr;
    case JsonNode::Type::boolean: return node.number != 0;
    case JsonNode::Type::number: return node.number;
    case JsonNode::Type::string: return node.text;
    case JsonNode::Type::array:
      node.for_each([&](const JsonNode& each) { json.push_back(rebuilt(each)); });
      break;
    case JsonNode::Type::object:
      node.for_each([&](const JsonNode& each) { json[each.key] = rebuilt(each); });
      break;
  }
  return json;
}

TEST(PlainJson, WhatItAcceptsTheLibraryReadsTheSame) {
  const std::string seed =
      R"({"a": [1, -0, 2.5e-3, 10E+2, true, false, null, [], {}], "b": {"c":"d e", "": 12345678901234567890}})";
  const std::string_view bytes = "{}[]\",: -+.eE019tn\\\t\x80";
  std::mt19937 random(3);
  std::vector<JsonNode> nodes;
  ASSERT_TRUE(read_plain_json(seed, nodes));
  int accepted = 0;
  for (int trial = 0; trial < 20'000; ++trial) {
    std::string line = seed;
    for (auto edits = 1 + random() % 2; edits > 0; --edits) {
      const size_t at = random() % line.size();
      const size_t removed = random() % 2;
      line.replace(at, removed, random() % 2, bytes[random() % bytes.size()]);
    }
    if (!read_plain_json(line, nodes)) continue;
    ++accepted;
    ASSERT_EQ(rebuilt(nodes.front()), Json::parse(line, nullptr, false)) << line;
  }
  EXPECT_GT(accepted, 2000);
}

}  // namespace
}  // namespace profrun::protocol
