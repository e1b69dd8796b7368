#include "trace/reader.hpp"

#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <stdexcept>

#include <nlohmann/json.hpp>

#include "trace/bare_words.hpp"
#include "trace/raw_event.hpp"

namespace profrun::trace {
namespace {

using Json = nlohmann::json;

constexpr unsigned block_size = 1U << 18U;
constexpr size_t longest_word = 16;

struct Malformed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The bytes of a file, unpacked if it is gzipped.
class Source {
 public:
  Source(const std::filesystem::path& path, const ReadProgress& progress,
         std::optional<BareWords> words)
      : file_(gzopen(path.c_str(), "rbe"), gzclose),
        progress_(progress),
        words_(words),
        block_(block_size + longest_word) {
    if (!file_) throw std::runtime_error(std::strerror(errno));
    std::error_code ignored;
    size_ = static_cast<double>(std::filesystem::file_size(path, ignored));
    gzbuffer(file_.get(), 1U << 17U);
  }

  /// What nlohmann's parser needs of an iterator. Only comparison with the end is meaningful.
  struct Iterator {
    using iterator_category = std::input_iterator_tag;
    using value_type = char;
    using difference_type = std::ptrdiff_t;
    using pointer = const char*;
    using reference = const char&;

    Source* source = nullptr;
    reference operator*() const { return *source->next_; }
    Iterator& operator++() {
      ++source->next_;
      return *this;
    }
    bool operator==(const Iterator&) const {
      return source->next_ == source->end_ && !source->refill();
    }
  };

  [[nodiscard]] size_t offset() const { return delivered_ - static_cast<size_t>(end_ - next_); }
  [[nodiscard]] bool exhausted() const { return exhausted_; }
  /// Why reading stopped early, if it did.
  [[nodiscard]] const std::string& fault() const { return fault_; }

 private:
  bool refill() {
    if (exhausted_) return false;
    const int got = gzread(file_.get(), block_.data(), block_size);
    if (got <= 0) {
      int code = Z_OK;
      gzerror(file_.get(), &code);
      if (code == Z_ERRNO) fault_ = std::strerror(errno);
      if (code == Z_DATA_ERROR) fault_ = "the gzip data is damaged";
      exhausted_ = true;
      return false;
    }
    auto size = static_cast<size_t>(got);
    if (words_) {
      while (size < block_.size() && BareWords::may_continue_after(block_[size - 1]) &&
             gzread(file_.get(), &block_[size], 1) == 1)
        ++size;
      words_->blank_out({block_.data(), size});
    }
    next_ = block_.data();
    end_ = next_ + size;
    delivered_ += size;
    if (progress_ && size_ > 0) progress_(static_cast<double>(gzoffset(file_.get())) / size_);
    return true;
  }

  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  const ReadProgress& progress_;
  std::optional<BareWords> words_;
  std::vector<char> block_;
  const char* next_ = nullptr;
  const char* end_ = nullptr;
  size_t delivered_ = 0;
  double size_ = 0;
  bool exhausted_ = false;
  std::string fault_;
};

/// Receives nlohmann's SAX calls, and routes the values that matter into one event at a time.
class Handler {
 public:
  Handler(Trace& trace, const Source& source) : trace_(trace), source_(source) {}

  bool found_events = false;

  bool null() { return value({}); }
  bool boolean(bool flag) { return value({.whole = flag ? 1 : 0}); }
  bool number_integer(int64_t number) { return value({.whole = number}); }
  bool number_unsigned(uint64_t number) {
    return value({.whole = static_cast<int64_t>(std::min<uint64_t>(number, INT64_MAX))});
  }
  bool number_float(double, const std::string& written) { return value({.text = written}); }
  bool string(const std::string& text) { return value({.text = text}); }
  static bool binary(const Json::binary_t&) { return false; }

  bool key(const std::string& name) {
    switch (place()) {
      case Place::root: root_key_ = name; break;
      case Place::distributed: is_rank_ = name == "rank"; break;
      case Place::event: field_ = event_field(name); break;
      case Place::args: field_ = argument_field(name); break;
      default: break;
    }
    return true;
  }

  bool start_object(size_t) {
    Place next = Place::other;
    if (places_.empty()) next = Place::root;
    if (place() == Place::root && root_key_ == "distributedInfo") next = Place::distributed;
    if (place() == Place::event && field_ == Field::args) next = Place::args;
    if (place() == Place::events) {
      next = Place::event;
      event_.clear();
    }
    return enter(next);
  }

  bool start_array(size_t) {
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

  bool end_object() {
    if (place() == Place::event) {
      found_events = found_events || event_.has_phase();
      if (const char* problem = event_.add_to(trace_)) fail(problem);
    }
    places_.pop_back();
    return true;
  }

  bool end_array() {
    if (place() == Place::inputs) event_.close_list(field_);
    places_.pop_back();
    return true;
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) {
    const std::string_view message = error.what();
    const auto says = [&](const char* text) { return message.find(text) != std::string::npos; };
    if (!source_.fault().empty()) fail(source_.fault());
    if (source_.offset() == 0) fail("the file is empty");
    if (source_.exhausted()) fail("the file is truncated");
    if (says("UTF-8")) fail("a string is not UTF-8");
    if (says("control character")) fail("a string holds a raw control character");
    throw Malformed(with_offset(found_events ? "the JSON is malformed" : "it is not JSON"));
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw std::runtime_error(with_offset(cause));
  }

 private:
  [[nodiscard]] std::string with_offset(const std::string& cause) const {
    return cause + " (at byte " + std::to_string(source_.offset()) + ")";
  }

  enum class Place { root, distributed, events, event, args, inputs, other };

  [[nodiscard]] Place place() const { return places_.empty() ? Place::other : places_.back(); }

  bool enter(Place place) {
    places_.push_back(place);
    return true;
  }

  bool value(const Scalar& scalar) {
    switch (place()) {
      case Place::event:
      case Place::args: event_.set(field_, scalar); break;
      case Place::inputs: event_.add_to_list(field_, scalar); break;
      case Place::distributed:
        if (const auto rank = scalar.integer();
            is_rank_ && rank && *rank >= 0 && *rank < INT32_MAX) {
          trace_.rank = static_cast<int>(*rank);
        }
        break;
      case Place::root:
        if (root_key_ == "baseTimeNanoseconds") trace_.base = Nanos(scalar.integer().value_or(0));
        if (root_key_ == "with_flops") trace_.with_flops = scalar.integer().value_or(0) != 0;
        break;
      default: break;
    }
    return true;
  }

  Trace& trace_;
  const Source& source_;
  std::vector<Place> places_;
  std::string root_key_;
  bool is_rank_ = false;
  Field field_ = Field::none;
  RawEvent event_;
};

Trace parse(const std::filesystem::path& path, const ReadProgress& progress,
            std::optional<BareWords> words) {
  Source source(path, progress, words);
  Trace trace;
  Handler handler(trace, source);
  Json::sax_parse(Source::Iterator{&source}, Source::Iterator{&source}, &handler);
  if (!source.fault().empty()) handler.fail(source.fault());
  if (!handler.found_events) handler.fail("it is JSON, but not a trace: it has no traceEvents");
  return trace;
}

}  // namespace

Trace read(const std::filesystem::path& path, const ReadProgress& progress) {
  // Few files have bare words, so the others are spared the search for them.
  if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored)) {
    try {
      return parse(path, progress, std::nullopt);
    } catch (const Malformed&) {
      return parse(path, progress, BareWords());
    }
  }
  return parse(path, progress, BareWords());
}

}  // namespace profrun::trace
