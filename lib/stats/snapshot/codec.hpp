#pragma once

#include <filesystem>
#include <sstream>

#include <boost/interprocess/streams/bufferstream.hpp>
#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/chrono.hpp>
#include <cereal/types/deque.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>

#include "stats/run.hpp"

namespace cereal {

template <typename Archive, profrun::sys::HasFields Struct>
void serialize(Archive& archive, Struct& value) {
  std::apply(archive, profrun::sys::FieldAccess::tie(value));
}

/// These are many and have no pointers, so they are copied as they lie in memory.
template <typename Archive, typename Struct>
  requires std::is_same_v<Struct, profrun::stats::StepRecord> ||
           std::is_same_v<Struct, profrun::stats::Series::Bin> ||
           std::is_same_v<Struct, profrun::stats::Trend::Point> ||
           std::is_same_v<Struct, profrun::stats::SampleWeight>
void serialize(Archive& archive, Struct& value) {
  static_assert(std::is_trivially_copyable_v<Struct>);
  archive(binary_data(&value, sizeof value));
}

/// A path holds on one machine only, and is left out.
template <typename Archive>
void serialize(Archive& /*archive*/, std::filesystem::path& /*path*/) {}

template <typename Value>
void save(BinaryOutputArchive& archive, const profrun::stats::ByName<Value>& values) {
  archive(values.size());
  for (const auto& [name, value] : values) archive(name, value);
}

template <typename Value>
void load(BinaryInputArchive& archive, profrun::stats::ByName<Value>& values) {
  size_t count = 0;
  for (archive(count); count > 0; --count) {
    std::string name;
    archive(name);
    archive(values[name]);
  }
}

inline void save(BinaryOutputArchive& archive, const profrun::sampler::CallTree& tree) {
  archive(tree.frames.size(), tree.size());
  for (uint32_t frame = 1; frame < tree.frames.size(); ++frame) archive(tree.frames[frame]);
  for (uint32_t node = 1; node < tree.size(); ++node) archive(tree[node].parent, tree[node].frame);
}

inline void load(BinaryInputArchive& archive, profrun::sampler::CallTree& tree) {
  size_t frames = 0;
  size_t nodes = 0;
  archive(frames, nodes);
  for (profrun::sampler::Frame frame; frames > 1; --frames) {
    archive(frame);
    tree.frames.intern(frame);
  }
  for (profrun::sampler::CallTree::Node node; nodes > 1; --nodes) {
    archive(node.parent, node.frame);
    if (node.parent >= tree.size() || node.frame >= tree.frames.size())
      throw Exception("a stack refers to one that is not there");
    tree.child({node.parent}, node.frame);
  }
}

}  // namespace cereal

/// Any struct that lists its fields, as bytes that only the same build can read.
namespace profrun::stats::codec {

template <typename Struct>
std::string to_bytes(const Struct& value) {
  std::ostringstream bytes;
  cereal::BinaryOutputArchive archive(bytes);
  archive(value);
  return std::move(bytes).str();
}

/// Throws std::exception for bytes that end too early.
template <typename Struct>
Struct from_bytes(std::string_view bytes) {
  boost::interprocess::ibufferstream stream(bytes.begin(), bytes.size());
  cereal::BinaryInputArchive archive(stream);
  Struct value;
  archive(value);
  return value;
}

}  // namespace profrun::stats::codec
