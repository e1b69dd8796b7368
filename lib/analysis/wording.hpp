#pragma once

#include <string>
#include <vector>

#include "analysis/places/place.hpp"
#include "protocol/event.hpp"

/// Numbers as they stand in a sentence.
namespace profrun::analysis {

using protocol::Seconds;

/// "1.23", "12.3" or "123".
std::string three_digits(double value);
/// "850 us", "31.2 ms", "4.10 s", "2.5 h".
std::string duration_text(Seconds time);
inline std::string duration_text(double seconds) { return duration_text(Seconds(seconds)); }
/// "19%" for 0.19, and "4.2%" below ten.
std::string percent_text(double share);
/// "1.5 MiB".
std::string bytes_text(double bytes);
/// "2nd", "16th".
std::string ordinal_text(int64_t number);
/// "train.py:41 in augment". A long path keeps its end.
std::string place_text(const sampler::Frame& frame);
/// As for its frame, with a notebook's cell in place of a file that does not exist, and with the
/// library's function if the line says nothing: "train.py:9, inside tqdm/std.py:1325 in update".
std::string place_text(const Place& place);
/// "steps 10-19" or "step 10"; `end` is exclusive.
std::string steps_text(int64_t start, int64_t end);
/// A name that the program chose, made printable and cut to a bounded length.
std::string name_text(const std::string& name);
/// "rank 1" or "ranks 6,7". A very long list is cut short.
std::string ranks_text(const std::vector<int>& ranks);

}  // namespace profrun::analysis
