#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <stdexcept>

#include "analysis/failure/recorder/plain_data.hpp"

namespace profrun::analysis {

/// Adds a node for each of RapidJSON's SAX calls.
class JsonReader : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, JsonReader> {
 public:
  explicit JsonReader(PlainData& data) : data_(data) {}

  bool Default() { return add({}); }
  bool Bool(bool value) { return Int64(value ? 1 : 0); }
  bool Int(int value) { return Int64(value); }
  bool Uint(unsigned value) { return Int64(value); }
  bool Uint64(uint64_t value) { return Int64(static_cast<int64_t>(value)); }
  bool Int64(int64_t value) { return add({.type = Type::whole, .whole = value}); }
  bool String(const char* text, unsigned size, bool /*copy*/) {
    return add({.type = Type::text, .text = data_.unescaped_texts_.emplace_back(text, size)});
  }
  bool StartObject() { return enter(Type::dictionary); }
  bool StartArray() { return enter(Type::list); }
  bool EndObject(unsigned /*size*/) { return leave(); }
  bool EndArray(unsigned /*size*/) { return leave(); }

 private:
  using Type = PlainData::Type;

  bool add(PlainData::Node node) {
    latest_ = data_.add(std::move(node));
    if (open_.empty()) {
      data_.root_ = latest_;
    } else {
      data_.nodes_[open_.back()].items.push_back(latest_);
    }
    return true;
  }
  bool enter(Type type) {
    if (open_.size() == PlainData::max_depth)
      throw std::runtime_error("it is nested more than 64 deep");
    add({.type = type});
    open_.push_back(latest_);
    return true;
  }
  bool leave() {
    open_.pop_back();
    return true;
  }

  PlainData& data_;
  std::vector<PlainData::Index> open_;
  PlainData::Index latest_ = 0;
};

PlainData PlainData::read_json(std::string_view text) {
  PlainData data;
  JsonReader handler(data);
  rapidjson::MemoryStream stream(text.data(), text.size());
  const rapidjson::ParseResult result =
      rapidjson::Reader().Parse<rapidjson::kParseIterativeFlag>(stream, handler);
  if (!result) {
    throw std::runtime_error("it is no JSON at byte " + std::to_string(result.Offset()) + ": " +
                             rapidjson::GetParseError_En(result.Code()));
  }
  return data;
}

}  // namespace profrun::analysis
