#include "store/decoder.hpp"

namespace profrun::store {

void Decoder::add(const Record& record) {
  Stream& stream = streams_[record.source];
  const uint64_t end = record.offset + record.bytes.size();
  if (end <= stream.end) return;
  std::string_view bytes = record.bytes;
  if (record.offset < stream.end) bytes.remove_prefix(stream.end - record.offset);
  stream.end = end;
  stream.time = record.time;
  if (record.source == launcher_source) return add_entries(bytes);
  stream.lines.feed(bytes, [&](std::string_view line, bool too_long) {
    parse_line(record.source, line, too_long);
  });
  deliver_events(record.source, record.time);
}

void Decoder::add_entries(std::string_view bytes) {
  for (size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos;) {
    partial_entry_ += bytes.substr(0, end);
    bytes.remove_prefix(end + 1);
    const auto entry = partial_entry_.empty() ? std::nullopt : entry_from_line(partial_entry_);
    partial_entry_.clear();
    if (!entry) continue;
    // The run has ended, so a last line without a newline will get none: parse it as it is.
    if (std::holds_alternative<Ending>(*entry)) {
      for (auto& each : streams_) {
        each.second.lines.finish(
            [&](std::string_view line, bool too_long) { parse_line(each.first, line, too_long); });
        deliver_events(each.first, each.second.time);
      }
    }
    handler_.on_entry(*entry);
  }
  if (partial_entry_.size() <= longest_entry) partial_entry_ += bytes;
}

void Decoder::deliver_events(SourceId source, Time time) {
  const auto is_untimed = [](const protocol::Event& event) {
    const auto* step = std::get_if<protocol::Step>(&event.payload);
    return step != nullptr && !step->duration && !step->agent;
  };
  std::map<std::optional<int>, int64_t> untimed;
  for (const protocol::Event& event : events_) {
    if (is_untimed(event)) ++untimed[event.rank];
  }
  for (protocol::Event& event : events_) {
    const int64_t left = is_untimed(event) ? untimed[event.rank]-- : 0;
    handler_.on_event(source, time, event, left);
  }
  events_.clear();
}

void Decoder::parse_line(SourceId source, std::string_view line, bool too_long) {
  protocol::Parsed parsed =
      too_long ? protocol::Rejected{{"it is longer than 1 MiB", ""}} : parser_.parse(line);
  if (auto* event = std::get_if<protocol::Event>(&parsed)) {
    events_.push_back(std::move(*event));
  } else if (const auto* rejected = std::get_if<protocol::Rejected>(&parsed)) {
    handler_.on_rejected(source, *rejected, line);
  } else if (const auto& name = std::get<protocol::Ignored>(parsed).event) {
    handler_.on_unknown(*name);
  }
}

}  // namespace profrun::store
