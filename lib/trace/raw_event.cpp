#include "trace/raw_event.hpp"

#include <algorithm>
#include <array>
#include <charconv>

namespace profrun::trace {
namespace {

template <typename Value, size_t Size>
std::optional<Value> look_up(const std::array<std::pair<std::string_view, Value>, Size>& table,
                             std::string_view key) {
  for (const auto& [name, value] : table) {
    if (name == key) return value;
  }
  return std::nullopt;
}

/// These lie on a device's rows, or span the whole trace.
bool is_no_work(std::string_view category) {
  return category == "gpu_user_annotation" || category == "cuda_sync" || category == "cuda_event" ||
         category == "cuda_profiler_range" || category == "Trace";
}

/// Zero if the type is not known.
int64_t size_of_type(std::string_view type) {
  static constexpr std::array<std::pair<std::string_view, int64_t>, 12> sizes = {{
      {"Float", 4},
      {"BFloat16", 2},
      {"Half", 2},
      {"Long", 8},
      {"Int", 4},
      {"Byte", 1},
      {"Char", 1},
      {"Bool", 1},
      {"Double", 8},
      {"Short", 2},
      {"ComplexFloat", 8},
      {"ComplexDouble", 16},
  }};
  return look_up(sizes, type).value_or(type.starts_with("Float8") ? 1 : 0);
}

/// XProf writes "kind_src:pageable kind_dst:device size:4096 dest:0 async:1".
std::optional<int64_t> size_in_details(std::string_view details) {
  const size_t at = details.find("size:");
  if (at == std::string_view::npos) return std::nullopt;
  details.remove_prefix(at + 5);
  return Scalar{.text = details.substr(0, details.find(' '))}.integer();
}

std::string text_of(const Scalar& value) {
  return value.whole ? std::to_string(*value.whole) : std::string(value.text);
}

std::optional<Kind> kind_of(std::string_view category) {
  static constexpr std::array<std::pair<std::string_view, Kind>, 15> kinds = {{
      {"cpu_op", Kind::op},
      {"kernel", Kind::kernel},
      {"cuda_runtime", Kind::runtime_call},
      {"python_function", Kind::python},
      {"user_annotation", Kind::annotation},
      {"cuda_driver", Kind::driver_call},
      {"gpu_memcpy", Kind::memcpy},
      {"gpu_memset", Kind::memset},
      {"overhead", Kind::overhead},
      {"operator", Kind::op},
      {"runtime", Kind::runtime_call},
      {"xpu_runtime", Kind::runtime_call},
      {"xpu_driver", Kind::driver_call},
      {"memcpy", Kind::memcpy},
      {"memset", Kind::memset},
  }};
  std::array<char, 24> lower{};
  if (category.size() > lower.size()) return std::nullopt;
  std::ranges::transform(category, lower.begin(), [](char c) {
    return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  });
  return look_up(kinds, {lower.data(), category.size()});
}

std::optional<Nanos> time_of(const Scalar& value) {
  if (!value.whole) return parse_microseconds(value.text);
  if (*value.whole > max_nanoseconds / 1000 || *value.whole < -max_nanoseconds / 1000) {
    return std::nullopt;
  }
  return Nanos(*value.whole * 1000);
}

/// Older traces have thread ids such as "25738" and "stream 7".
int64_t track_of(const Scalar& value) {
  Scalar number = value;
  if (number.text.starts_with("stream ")) number.text.remove_prefix(7);
  return number.integer().value_or(
      -static_cast<int64_t>(std::hash<std::string_view>()(value.text) >> 1U));
}

/// Cuts the exponent off a number. Gives 0 if it has none, and nothing if it is unusable.
std::optional<int64_t> take_exponent(std::string_view& number) {
  const size_t e = number.find_first_of("eE");
  if (e == std::string_view::npos) return 0;
  std::string_view written = number.substr(e + 1);
  if (written.starts_with('+')) written.remove_prefix(1);
  number = number.substr(0, e);
  const auto exponent = Scalar{.text = written}.integer();
  return exponent && *exponent >= -400 && *exponent <= 400 ? exponent : std::nullopt;
}

void add_separator(std::string& list) {
  if (!list.empty() && list.back() != '[') list += ", ";
}

}  // namespace

std::optional<int64_t> Scalar::integer() const {
  if (whole) return whole;
  int64_t number = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), number);
  // A trace that another tool has rewritten may have 35.0 for 35.
  const std::string_view rest(stop, text.end());
  const bool is_whole =
      rest.empty() || (rest[0] == '.' && rest.find_first_not_of('0', 1) == std::string_view::npos);
  return error == std::errc() && is_whole ? std::optional(number) : std::nullopt;
}

std::optional<Nanos> parse_microseconds(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative) text.remove_prefix(1);
  const std::optional<int64_t> exponent = take_exponent(text);
  const size_t point = std::min(text.find('.'), text.size());
  if (point == 0 || !exponent) return std::nullopt;

  // How many of the digits stand for whole nanoseconds.
  int64_t wanted = static_cast<int64_t>(point) + *exponent + 3;
  int64_t total = 0;
  for (size_t at = 0; at < text.size() || wanted > 0; ++at) {
    if (at == point) continue;
    const int digit = at < text.size() ? text[at] - '0' : 0;
    if (digit < 0 || digit > 9) return std::nullopt;
    if (wanted > 0 && total > max_nanoseconds / 10) return std::nullopt;
    if (wanted > 0) total = total * 10 + digit;
    if (wanted == 0 && digit >= 5) ++total;
    --wanted;
  }
  return Nanos(negative ? -total : total);
}

Field event_field(std::string_view key) {
  static constexpr std::array<std::pair<std::string_view, Field>, 8> fields = {{
      {"ph", Field::phase},
      {"cat", Field::category},
      {"name", Field::name},
      {"pid", Field::process},
      {"tid", Field::thread},
      {"ts", Field::start},
      {"dur", Field::duration},
      {"args", Field::args},
  }};
  return look_up(fields, key).value_or(Field::none);
}

Field argument_field(std::string_view key) {
  static constexpr std::array<std::pair<std::string_view, Field>, 26> fields = {{
      {"correlation", Field::correlation},
      {"device", Field::device},
      {"stream", Field::stream},
      {"bytes", Field::bytes},
      {"Bytes", Field::bytes},
      {"size", Field::bytes},
      {"Device Type", Field::device_type},
      {"Input Dims", Field::shapes},
      {"Input dims", Field::shapes},
      {"Concrete Inputs", Field::scalars},
      {"profrun", Field::origin},
      {"name", Field::label},
      {"labels", Field::label},
      {"correlation_id", Field::correlation},
      {"step_num", Field::step},
      {"host memory", Field::host_memory},
      {"memcpy_details", Field::copy_details},
      {"Call stack", Field::call_stack},
      {"Collective name", Field::collective},
      {"Process Group Name", Field::group},
      {"Process Group Description", Field::group_purpose},
      {"Process Group Ranks", Field::group_members},
      {"Group size", Field::group_size},
      {"In msg nelems", Field::elements},
      {"Out msg nelems", Field::elements},
      {"dtype", Field::element_type},
  }};
  return look_up(fields, key).value_or(Field::none);
}

HostMemory host_memory_in(std::string_view text) {
  const auto has = [&](std::string_view word) { return text.find(word) != std::string_view::npos; };
  if (has("Pageable") || has("pageable")) return HostMemory::pageable;
  return has("Pinned") || has("pinned") ? HostMemory::pinned : HostMemory::unknown;
}

void RawEvent::clear() {
  values = {};
  for (std::string* text : {&name, &process_name, &label, &shapes, &scalars, &call_stack,
                            &collective, &group, &group_purpose, &group_members})
    text->clear();
}

void RawEvent::set(Field field, const Scalar& value) {
  switch (field) {
    case Field::phase: values.phase = value.text.size() == 1 ? value.text[0] : '?'; break;
    case Field::category:
      values.kind = kind_of(value.text);
      values.is_no_work = !values.kind && is_no_work(value.text);
      break;
    case Field::name: name = value.text; break;
    case Field::process:
      values.process = track_of(value);
      if (!value.integer()) process_name = value.text;
      break;
    case Field::thread: values.thread = track_of(value); break;
    case Field::start: values.start = time_of(value); break;
    case Field::duration: values.duration = time_of(value); break;
    case Field::correlation: values.correlation = value.integer().value_or(0); break;
    case Field::device: values.device = value.integer(); break;
    case Field::stream: values.stream = value.integer(); break;
    case Field::bytes: values.bytes = value.integer(); break;
    case Field::device_type: values.device_memory = value.integer().value_or(0) != 0; break;
    case Field::origin: values.origin = value.text == "phase" ? Kind::phase : Kind::range; break;
    case Field::label: label = value.text; break;
    case Field::step: values.step = value.integer(); break;
    case Field::copy_details: values.bytes = size_in_details(value.text); [[fallthrough]];
    case Field::host_memory: values.host_memory = host_memory_in(value.text); break;
    case Field::call_stack: call_stack = value.text; break;
    case Field::collective: collective = value.text; break;
    case Field::group: group = text_of(value); break;
    case Field::group_purpose: group_purpose = value.text; break;
    case Field::group_members: group_members = value.text; break;
    case Field::group_size: values.group_size = value.integer().value_or(0); break;
    case Field::elements:
      values.elements = std::max(values.elements, value.integer().value_or(-1));
      break;
    case Field::element_type: values.element_size = size_of_type(value.text); break;
    default: break;
  }
}

void RawEvent::open_list(Field field) {
  add_separator(list(field));
  list(field) += '[';
}

void RawEvent::add_to_list(Field field, const Scalar& value) {
  add_separator(list(field));
  // A scalar input is itself the text of a number or a list, such as "[1, 1]", or is empty.
  list(field) += value.whole || !value.text.empty() ? text_of(value) : "null";
}

void RawEvent::close_list(Field field) { list(field) += ']'; }

}  // namespace profrun::trace
