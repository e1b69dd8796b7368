#include "protocol/plain_json.hpp"

#include <charconv>

#include "protocol/event.hpp"

namespace profrun::protocol {
namespace {

using Type = JsonNode::Type;

class Reader {
 public:
  Reader(std::string_view line, std::vector<JsonNode>& nodes)
      : at_(line.data()), end_(line.data() + line.size()), nodes_(nodes) {}

  bool whole_line() { return value(0) && at_ == end_; }

 private:
  JsonNode& next() { return used_ < nodes_.size() ? nodes_[used_] : nodes_.emplace_back(); }

  bool take(char wanted) {
    if (at_ == end_ || *at_ != wanted) return false;
    ++at_;
    return true;
  }

  bool take(std::string_view word) {
    if (!std::string_view(at_, end_).starts_with(word)) return false;
    at_ += word.size();
    return true;
  }

  bool take_mark(char mark) {
    while (take(' ')) {
    }
    return take(mark);
  }

  bool digits() {
    const char* const first = at_;
    while (at_ != end_ && *at_ >= '0' && *at_ <= '9') ++at_;
    return at_ != first;
  }

  /// After the opening quote.
  bool string(std::string& into) {
    const char* const first = at_;
    while (at_ != end_ && *at_ >= ' ' && *at_ <= '~' && *at_ != '"' && *at_ != '\\') ++at_;
    // Most lines have the keys of the one before.
    if (const std::string_view text(first, at_); text != into) into = text;
    return take('"');
  }

  bool number(double& into) {
    const char* const first = at_;
    take('-');
    if (!take('0') && !digits()) return false;
    const char* const whole_end = at_;
    if (take('.') && !digits()) return false;
    if (take('e') || take('E')) {
      if (!take('+')) take('-');
      if (!digits()) return false;
    }
    if (int64_t whole = 0;
        at_ == whole_end && std::from_chars(first, at_, whole).ec == std::errc()) {
      into = static_cast<double>(whole);
      return true;
    }
    return std::from_chars(first, at_, into).ec == std::errc();
  }

  bool members(char close, size_t depth) {
    if (depth > max_nesting) return false;
    if (take_mark(close)) return true;
    do {
      if (close == '}' && !(take_mark('"') && string(next().key) && take_mark(':'))) return false;
      if (!value(depth)) return false;
    } while (take_mark(','));
    return take(close);
  }

  bool value(size_t depth) {
    JsonNode& node = next();
    const size_t index = used_++;
    node.number = 0;
    node.extent = 1;
    if (take_mark('"')) {
      node.type = Type::string;
      return string(node.text);
    }
    if (const bool is_object = take('{'); is_object || take('[')) {
      node.type = is_object ? Type::object : Type::array;
      const bool is_valid = members(is_object ? '}' : ']', depth + 1);
      nodes_[index].extent = used_ - index;
      return is_valid;
    }
    if (const bool truth = take("true"); truth || take("false")) {
      node.type = Type::boolean;
      node.number = truth ? 1 : 0;
      return true;
    }
    node.type = take("null") ? Type::null : Type::number;
    return node.type == Type::null || number(node.number);
  }

  const char* at_;
  const char* end_;
  std::vector<JsonNode>& nodes_;
  size_t used_ = 0;
};

}  // namespace

bool read_plain_json(std::string_view line, std::vector<JsonNode>& nodes) {
  return Reader(line, nodes).whole_line();
}

}  // namespace profrun::protocol
