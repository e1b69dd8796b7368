#include "analysis/failure/recorder/plain_data.hpp"

#include <algorithm>
#include <stdexcept>

#include "protocol/rank_set.hpp"

namespace profrun::analysis {

PlainData::Value PlainData::Value::operator[](std::string_view key) const {
  constexpr size_t max_keys = 64;
  const size_t end = is(Type::dictionary) ? std::min(node().items.size(), 2 * max_keys) : 0;
  for (size_t i = 0; i + 1 < end; i += 2) {
    if (item(i).text() == key) return item(i + 1);
  }
  return {*data_, 0};
}

PlainData::Value PlainData::Value::at(size_t position) const {
  return is(Type::list) && position < node().items.size() ? item(position) : Value(*data_, 0);
}

std::optional<int64_t> PlainData::Value::whole() const {
  return is(Type::whole) ? node().whole : protocol::parse_whole(text().substr(0, 20));
}

PlainData::Index PlainData::add(Node node) {
  if (nodes_.size() > max_values) throw std::runtime_error("it has over 4 million values");
  nodes_.push_back(std::move(node));
  return static_cast<Index>(nodes_.size() - 1);
}

PlainData PlainData::read(std::string_view bytes) {
  if (bytes.empty()) throw std::runtime_error("the file is empty");
  if (bytes.size() > max_bytes) throw std::runtime_error("it is larger than 256 MiB");
  return is_pickle(bytes) ? read_pickle(bytes) : read_json(bytes);
}

}  // namespace profrun::analysis
