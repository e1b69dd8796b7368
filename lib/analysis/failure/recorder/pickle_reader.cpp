// Reads the part of Python's pickle protocols 2 to 5 that builds plain values. The instructions
// that import or call anything are refused, so a pickle can run no code here.

#include <fmt/format.h>

#include <stdexcept>

#include "analysis/failure/recorder/plain_data.hpp"

namespace profrun::analysis {
namespace {

/// The names are those of Python's pickletools.
enum class Opcode : uint8_t {
  mark = '(',
  stop = '.',
  none = 'N',
  newtrue = 0x88,
  newfalse = 0x89,
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  long1 = 0x8a,
  binfloat = 'G',
  binunicode = 'X',
  short_binunicode = 0x8c,
  binbytes = 'B',
  short_binbytes = 'C',
  empty_list = ']',
  empty_tuple = ')',
  empty_dict = '}',
  append = 'a',
  appends = 'e',
  setitem = 's',
  setitems = 'u',
  tuple = 't',
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  binput = 'q',
  long_binput = 'r',
  memoize = 0x94,
  binget = 'h',
  long_binget = 'j',
  proto = 0x80,
  frame = 0x95,
};

}  // namespace

class PickleReader {
 public:
  PickleReader(PlainData& data, std::string_view bytes) : data_(data), bytes_(bytes) {}

  void run() {
    const auto next = [this] { return static_cast<Opcode>(number(1)); };
    for (Opcode opcode = next(); opcode != Opcode::stop; opcode = next()) {
      // Each instruction adds at most one reference, so this bounds the memory.
      if (++instructions_ > 4 * PlainData::max_values) fail("it is too long");
      run(opcode);
    }
    data_.root_ = top();
  }

 private:
  using Index = PlainData::Index;
  using Type = PlainData::Type;

  void run(Opcode opcode) {
    switch (opcode) {
      case Opcode::proto: take(1); return;
      case Opcode::frame: take(8); return;
      case Opcode::mark:
        if (marks_.size() == PlainData::max_depth) fail("it is nested more than 64 deep");
        return marks_.push_back(stack_.size());
      case Opcode::none: return stack_.push_back(0);
      case Opcode::newtrue: return push_whole(1);
      case Opcode::newfalse: return push_whole(0);
      case Opcode::binint: return push_signed(4);
      case Opcode::binint1: return push_whole(static_cast<int64_t>(number(1)));
      case Opcode::binint2: return push_whole(static_cast<int64_t>(number(2)));
      case Opcode::long1: return push_signed(number(1));
      case Opcode::binfloat: take(8); return stack_.push_back(0);
      case Opcode::binunicode:
      case Opcode::binbytes: return push({.type = Type::text, .text = take(number(4))});
      case Opcode::short_binunicode:
      case Opcode::short_binbytes: return push({.type = Type::text, .text = take(number(1))});
      case Opcode::empty_list:
      case Opcode::empty_tuple: return push({.type = Type::list});
      case Opcode::empty_dict: return push({.type = Type::dictionary});
      case Opcode::append: return move_into(Type::list, 1);
      case Opcode::appends: return move_into(Type::list, since_mark());
      case Opcode::setitem: return move_into(Type::dictionary, 2);
      case Opcode::setitems: return move_into(Type::dictionary, since_mark());
      case Opcode::tuple: return push_tuple(since_mark());
      case Opcode::tuple1: return push_tuple(1);
      case Opcode::tuple2: return push_tuple(2);
      case Opcode::tuple3: return push_tuple(3);
      case Opcode::binput: return remember(number(1));
      case Opcode::long_binput: return remember(number(4));
      case Opcode::memoize: return remember(memo_.size());
      case Opcode::binget: return recall(number(1));
      case Opcode::long_binget: return recall(number(4));
      default:
        fail(fmt::format("it holds more than plain data (instruction {:#04x})",
                         static_cast<unsigned>(opcode)));
    }
  }

  [[noreturn]] void fail(const std::string& why) const {
    throw std::runtime_error(fmt::format("{} at byte {}", why, position_));
  }
  void require(bool holds) const {
    if (!holds) fail("the pickle is damaged");
  }

  std::string_view take(size_t size) {
    if (size > bytes_.size() - position_) fail("the pickle is cut off");
    position_ += size;
    return bytes_.substr(position_ - size, size);
  }
  /// Little-endian, without a sign.
  uint64_t number(size_t size) {
    uint64_t value = 0;
    for (const char byte : take(size) | std::views::reverse)
      value = value << 8U | static_cast<uint8_t>(byte);
    return value;
  }

  [[nodiscard]] Index top() const {
    require(!stack_.empty());
    return stack_.back();
  }
  void push(PlainData::Node node) { stack_.push_back(data_.add(std::move(node))); }
  void push_whole(int64_t value) { push({.type = Type::whole, .whole = value}); }
  void push_signed(size_t size) {
    const uint64_t bits = number(size);
    if (size == 0) return push_whole(0);
    if (size > 8) return stack_.push_back(0);
    const size_t unused = 64 - 8 * size;
    push_whole(static_cast<int64_t>(bits << unused) >> unused);
  }
  void push_tuple(size_t count) {
    require(count <= stack_.size());
    std::vector<Index> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    push({.type = Type::list, .items = std::move(items)});
  }
  /// Moves the top values into the container below them.
  void move_into(Type type, size_t count) {
    require(count < stack_.size());
    const auto first = stack_.end() - static_cast<ptrdiff_t>(count);
    PlainData::Node& container = data_.nodes_[*std::prev(first)];
    require(container.type == type && (type == Type::list || count % 2 == 0));
    container.items.insert(container.items.end(), first, stack_.end());
    stack_.erase(first, stack_.end());
  }
  size_t since_mark() {
    require(!marks_.empty() && marks_.back() <= stack_.size());
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void remember(size_t key) {
    require(key <= PlainData::max_values);
    if (key >= memo_.size()) memo_.resize(key + 1);
    memo_[key] = top();
  }
  void recall(size_t key) {
    require(key < memo_.size());
    stack_.push_back(memo_[key]);
  }

  PlainData& data_;
  std::string_view bytes_;
  size_t position_ = 0;
  size_t instructions_ = 0;
  std::vector<Index> stack_;
  std::vector<size_t> marks_;
  std::vector<Index> memo_;
};

PlainData PlainData::read_pickle(std::string_view bytes) {
  PlainData data;
  data.nodes_.reserve(std::min(bytes.size() / 8, max_values));
  PickleReader(data, bytes).run();
  return data;
}

}  // namespace profrun::analysis
