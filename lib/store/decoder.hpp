#pragma once

#include <map>

#include "protocol/line_splitter.hpp"
#include "protocol/parser.hpp"
#include "store/entries.hpp"

namespace profrun::store {

/// Turns one launcher's records into entries and events.
class Decoder {
 public:
  class Handler {
   public:
    virtual ~Handler() = default;
    virtual void on_entry(const Entry& entry) = 0;
    /// Steps without a duration that arrive in one record share the time since the last. For such a
    /// step, `untimed` is how many of its rank's are left in the record, itself included; else 0.
    virtual void on_event(SourceId source, Time time, protocol::Event& event, int64_t untimed) = 0;
    virtual void on_unknown(const std::string& event) = 0;
    virtual void on_rejected(SourceId source, const protocol::Rejected& rejected,
                             std::string_view line) = 0;
  };

  explicit Decoder(Handler& handler) : handler_(handler) {}

  void add(const Record& record);

 private:
  struct Stream {
    protocol::LineSplitter lines;
    uint64_t end = 0;  ///< The offset up to which the source has been read.
    Time time{};
  };

  void add_entries(std::string_view bytes);
  void deliver_events(SourceId source, Time time);
  void parse_line(SourceId source, std::string_view line, bool too_long);

  Handler& handler_;
  protocol::Parser parser_;
  std::map<SourceId, Stream> streams_;
  std::vector<protocol::Event> events_;
  std::string partial_entry_;  ///< Entries have no limit: a command line can be very long.
};

}  // namespace profrun::store
