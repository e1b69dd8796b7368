#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace profrun::publish {

/// "profrun: <text>\n", safe for a terminal.
std::string message_line(std::string_view text);

enum class Tone { plain, finding, failure };
/// Writes a message line to stderr, and blocks. A terminal gets colour, unless $NO_COLOR is set.
void print_message(std::string_view text, Tone tone = Tone::plain);
/// Kubernetes shows what a container leaves in /dev/termination-log as the reason for its end.
/// Adds the lines there, if the file exists.
void leave_termination_message(const std::vector<std::string>& lines);
/// Whether stderr is a terminal that may be sent escape sequences.
bool takes_escapes();

/// A lone command writes to our streams directly, and its progress bar may be in mid-line. Gives
/// text that starts a new line only in that case. On a pipe that cannot be known.
std::string fresh_line(int fd);

}  // namespace profrun::publish
