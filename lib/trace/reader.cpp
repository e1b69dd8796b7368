#include "trace/reader.hpp"

#include <rapidjson/reader.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <memory>
#include <stdexcept>

#include "sys/strict_utf8.hpp"
#include "trace/builder.hpp"

namespace profrun::trace {
namespace {

using sys::StrictUtf8;

// Iterative, so that no nesting overflows the stack. Numbers come as text, since a double would
// lose a time's nanoseconds.
constexpr unsigned parse_flags = rapidjson::kParseIterativeFlag | rapidjson::kParseNanAndInfFlag |
                                 rapidjson::kParseValidateEncodingFlag |
                                 rapidjson::kParseNumbersAsStringsFlag |
                                 rapidjson::kParseTrailingCommasFlag;

/// torch.profiler nests six deep, and its longest events have some kilobytes.
constexpr size_t deepest_nesting = 64;
constexpr size_t longest_event = size_t{16} << 20U;

template <typename Error = std::runtime_error>
[[noreturn]] void fail(const std::string& cause, size_t offset) {
  throw Error(cause + " (at byte " + std::to_string(offset) + ")");
}

/// A RapidJSON input stream over a file, which is unpacked if it is gzipped.
class FileStream {
 public:
  using Ch = char;

  FileStream(const std::filesystem::path& path, const ReadProgress& progress)
      : file_(gzopen(path.c_str(), "rbe"), gzclose), progress_(progress) {
    if (!file_) throw std::runtime_error(std::strerror(errno));
    std::error_code ignored;
    file_size_ = static_cast<double>(std::filesystem::file_size(path, ignored));
    gzbuffer(file_.get(), 1U << 17U);
    refill();
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    if (std::string_view(next_, end_).starts_with(byte_order_mark)) next_ += byte_order_mark.size();
  }

  /// NUL at the end of the file.
  [[nodiscard]] char Peek() const { return *next_; }
  char Take() {
    const char taken = *next_;
    if (end_ - ++next_ < lookahead) refill();
    return taken;
  }
  [[nodiscard]] size_t Tell() const { return delivered_ - static_cast<size_t>(end_ - next_); }
  // RapidJSON needs these three to compile, and calls them only when it parses in place.
  static char* PutBegin() { return nullptr; }
  static void Put(char) {}
  static size_t PutEnd(char*) { return 0; }

  /// RapidJSON calls this before each token. It knows Inf and NaN, but some versions of
  /// torch.profiler write inf and nan.
  friend void SkipWhitespace(FileStream& stream) {
    rapidjson::SkipWhitespace<FileStream>(stream);
    char* const word = stream.next_ + (stream.Peek() == '-' ? 1 : 0);
    if (word[0] == 'i' && word[1] == 'n') word[0] = 'I';
    if (word[0] == 'n' && word[1] == 'a' && word[2] == 'n') word[0] = word[2] = 'N';
  }

  /// An event has ended, or any value outside one. The limit on their length counts from here.
  void mark() { marked_at_ = Tell(); }

  [[nodiscard]] bool at_end() const { return next_ == end_; }
  /// Whether gzip's data ends early.
  [[nodiscard]] bool is_cut() const { return is_cut_; }
  /// Why the file could not be read to its end, or null.
  [[nodiscard]] const char* fault() const { return fault_; }

 private:
  static constexpr unsigned block_size = 1U << 18U;
  static constexpr int lookahead = 4;  ///< The length of -nan.

  void refill() {
    next_ = std::min(next_, end_);
    if (is_exhausted_) return;
    if (Tell() - marked_at_ > longest_event)
      fail("an event or a value is longer than 16 MiB", marked_at_ + 1);
    const auto unread = static_cast<size_t>(end_ - next_);
    next_ = static_cast<char*>(std::memmove(block_.data(), next_, unread));
    const int got = std::max(gzread(file_.get(), next_ + unread, block_size), 0);
    end_ = next_ + unread + got;
    *end_ = '\0';
    delivered_ += static_cast<size_t>(got);
    is_exhausted_ = got == 0;
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (code == Z_ERRNO && fault_ == nullptr) fault_ = std::strerror(errno);
    if (code == Z_DATA_ERROR) fault_ = "the gzip data is damaged";
    is_cut_ = is_cut_ || code == Z_BUF_ERROR;
    if (progress_ && got > 0 && file_size_ > 0) {
      progress_(static_cast<double>(gzoffset(file_.get())) / file_size_);
    }
  }

  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  const ReadProgress& progress_;
  std::vector<char> block_ = std::vector<char>(lookahead + block_size + 1);
  char* next_ = block_.data();
  char* end_ = next_;
  size_t delivered_ = 0;
  size_t marked_at_ = 0;
  double file_size_ = 0;
  bool is_exhausted_ = false;
  bool is_cut_ = false;
  const char* fault_ = nullptr;
};

/// NaN and the infinities, which end in a letter, count as null.
Scalar number(std::string_view text) {
  if (text.back() > '9') return {};
  const auto fits = [&](auto& whole) {
    const auto [stop, error] = std::from_chars(text.begin(), text.end(), whole);
    return stop == text.end() && error == std::errc();
  };
  if (int64_t whole = 0; fits(whole)) return {.whole = whole};
  if (uint64_t huge = 0; fits(huge)) return {.whole = INT64_MAX};
  return {.text = text};
}

/// Receives RapidJSON's SAX calls, and routes the values that matter into one event at a time.
class Handler : public rapidjson::BaseReaderHandler<StrictUtf8, Handler> {
 public:
  Handler(Builder& builder, FileStream& stream) : builder_(builder), stream_(stream) {}

  bool found_events = false;

  /// The format lets a bare list end here, so that a program can write one until it dies.
  [[nodiscard]] bool is_between_bare_events() const {
    return found_events && places_ == std::vector{Place::events};
  }

  bool Null() { return value({}); }
  bool Bool(bool flag) { return value({.whole = flag ? 1 : 0}); }
  bool String(const char* text, unsigned size, bool) { return value({.text = {text, size}}); }
  bool RawNumber(const char* text, unsigned size, bool) { return value(number({text, size})); }

  bool Key(const char* text, unsigned size, bool) {
    const std::string_view name(text, size);
    switch (place()) {
      case Place::root: root_key_ = name; break;
      case Place::distributed: is_rank_ = name == "rank"; break;
      case Place::event: field_ = event_field(name); break;
      case Place::args: field_ = argument_field(name); break;
      default: break;
    }
    return true;
  }

  bool StartObject() {
    Place next = Place::other;
    if (places_.empty()) next = Place::root;
    if (place() == Place::root && root_key_ == "distributedInfo") next = Place::distributed;
    if (place() == Place::event && field_ == Field::args) next = Place::args;
    if (place() == Place::events) {
      next = Place::event;
      event_.clear();
      is_in_event_ = true;
    }
    return enter(next);
  }

  bool StartArray() {
    // A bare list of events is the format's older shape.
    if (places_.empty() || (place() == Place::root && root_key_ == "traceEvents")) {
      found_events = found_events || !places_.empty();
      return enter(Place::events);
    }
    const bool inputs = field_ == Field::shapes || field_ == Field::scalars;
    if (place() != Place::inputs && !(place() == Place::args && inputs)) return enter(Place::other);
    event_.open_list(field_);
    return enter(Place::inputs);
  }

  bool EndObject(unsigned) {
    if (place() == Place::event) {
      found_events = found_events || event_.values.phase != 0;
      if (const char* problem = builder_.add(event_)) fail(problem, stream_.Tell() + 1);
      is_in_event_ = false;
      stream_.mark();
    }
    places_.pop_back();
    return true;
  }

  bool EndArray(unsigned) {
    if (place() == Place::inputs) event_.close_list(field_);
    places_.pop_back();
    return true;
  }

 private:
  /// What the object or list that is being read is to the trace.
  enum class Place { root, distributed, events, event, args, inputs, other };

  [[nodiscard]] Place place() const { return places_.empty() ? Place::other : places_.back(); }

  bool enter(Place place) {
    if (places_.size() == deepest_nesting) fail("it is nested more than 64 deep", stream_.Tell());
    places_.push_back(place);
    return true;
  }

  bool value(const Scalar& scalar) {
    if (!is_in_event_) stream_.mark();
    switch (place()) {
      case Place::event:
      case Place::args: event_.set(field_, scalar); break;
      case Place::inputs: event_.add_to_list(field_, scalar); break;
      case Place::distributed:
        if (const auto rank = scalar.integer();
            is_rank_ && rank && *rank >= 0 && *rank < INT32_MAX) {
          builder_.trace.rank = static_cast<int>(*rank);
        }
        break;
      case Place::root:
        if (root_key_ == "baseTimeNanoseconds")
          builder_.trace.base = Nanos(scalar.integer().value_or(0));
        if (root_key_ == "with_flops")
          builder_.trace.with_flops = scalar.integer().value_or(0) != 0;
        break;
      default: break;
    }
    return true;
  }

  Builder& builder_;
  FileStream& stream_;
  bool is_in_event_ = false;
  std::vector<Place> places_;
  std::string root_key_;
  bool is_rank_ = false;
  Field field_ = Field::none;
  RawEvent event_;
};

rapidjson::ParseResult parse(FileStream& stream, Handler& handler) try {
  return rapidjson::GenericReader<StrictUtf8, StrictUtf8>().Parse<parse_flags>(stream, handler);
} catch (const StrictUtf8::LoneSurrogate&) {
  constexpr size_t escape_size = 6;
  return {rapidjson::kParseErrorStringUnicodeSurrogateInvalid, stream.Tell() - escape_size};
}

[[noreturn]] void explain(rapidjson::ParseResult error, const FileStream& stream, bool is_trace) {
  if (stream.at_end()) {
    fail(stream.Tell() == 0 ? "the file is empty" : "the file is truncated", stream.Tell());
  }
  const size_t offset = error.Offset() + 1;
  // RapidJSON's versions differ in their code for a control character, but all stop before it.
  const bool in_string = error.Code() >= rapidjson::kParseErrorStringEscapeInvalid &&
                         error.Code() <= rapidjson::kParseErrorStringInvalidEncoding;
  if (in_string && error.Offset() == stream.Tell()) {
    fail("a string holds a raw control character", offset);
  }
  if (error.Code() == rapidjson::kParseErrorStringInvalidEncoding) {
    fail("a string is not UTF-8", offset);
  }
  fail(is_trace ? "the JSON is malformed" : "it is not JSON", offset);
}

}  // namespace

Trace read(const std::filesystem::path& path, const ReadProgress& progress) {
  FileStream stream(path, progress);
  Builder builder;
  Handler handler(builder, stream);
  const rapidjson::ParseResult result = parse(stream, handler);
  if (stream.fault() != nullptr) fail(stream.fault(), stream.Tell());
  const bool is_open_list = stream.at_end() && !stream.is_cut() && handler.is_between_bare_events();
  if (result.IsError() && !is_open_list) explain(result, stream, handler.found_events);
  if (!handler.found_events) {
    fail<NoTrace>("it is JSON, but not a trace: it has no traceEvents", stream.Tell());
  }
  return builder.finish();
}

}  // namespace profrun::trace
