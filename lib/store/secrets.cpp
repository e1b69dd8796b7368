#include "store/secrets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <ranges>
#include <set>
#include <utility>

#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "store/secret_shapes.hpp"
#include "sys/process.hpp"

namespace profrun::store {
namespace {

std::string as_in_json(const std::string& text, bool is_ascii) {
  const std::string quoted =
      nlohmann::json(text).dump(-1, ' ', is_ascii, nlohmann::json::error_handler_t::replace);
  return quoted.substr(1, quoted.size() - 2);
}

std::string as_in_url(const std::string& text) {
  std::string encoded;
  for (const unsigned char c : text) {
    const bool is_plain = std::isalnum(c) != 0 || std::strchr("-._~", c) != nullptr;
    encoded += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return encoded;
}

/// As a job may print it: plainly, through repr() or in a URL, and each of those within JSON.
std::set<std::string> spellings_of(const std::string& value) {
  std::string repr = boost::replace_all_copy(value, "\\", "\\\\");
  boost::replace_all(repr, "\n", "\\n");
  std::set<std::string> spellings;
  for (const std::string& plain : {value, repr, boost::replace_all_copy(repr, "'", "\\'"),
                                   as_in_json(value, true), as_in_url(value)})
    spellings.insert({plain, as_in_json(plain, false), as_in_json(plain, true)});
  return spellings;
}

constexpr size_t shortest_cut_secret = 12;

/// How much of `text` is the secret: all of the secret, or as much as was left when a message was
/// cut to its limit. Otherwise 0.
size_t length_of_secret(std::string_view text, std::string_view secret) {
  const auto size = static_cast<size_t>(std::ranges::mismatch(text, secret).in1 - text.begin());
  if (size == secret.size()) return size;
  const std::string_view rest = text.substr(size);
  const bool is_cut = text[size - 1] != '\\' && (rest.starts_with('"') || rest.starts_with("..."));
  return is_cut ? size : 0;
}

/// Whether the word at `at` is a part of a longer name or of a path, or lies in a key or a "name"
/// of JSON.
bool is_within_a_name(std::string_view text, size_t at, size_t size) {
  constexpr size_t longest_name = 256;
  const std::string_view before = text.substr(0, at).substr(at - std::min(at, longest_name));
  const std::string_view after = text.substr(at + size, longest_name);
  const auto continues = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '/';
  };
  const bool follows_escape = before.ends_with("\\n") || before.ends_with("\\t");
  if ((!before.empty() && !follows_escape && continues(before.back())) ||
      (!after.empty() && continues(after.front())))
    return true;
  const std::string_view opening = before.substr(0, before.find_last_of("\"\n") + 1);
  return opening.ends_with(R"("name":")") || opening.ends_with(R"("name": ")") ||
         after.substr(std::min(after.find_first_of("\"\\\n"), after.size())).starts_with("\":");
}

}  // namespace

Secrets::Secrets(const std::vector<std::string>& command,
                 const std::vector<std::string>& environment)
    : masked_command_(command) {
  for (size_t index = 0; index < command.size(); ++index) {
    const std::string& word = command[index];
    const std::vector<SecretSpan> spans = secrets_in_argument(word, {command.data(), index});
    for (const auto [begin, end] : std::views::reverse(spans)) {
      remember(word.substr(begin, end - begin));
      masked_command_[index].replace(begin, end - begin, "***");
    }
  }
  for (const std::string& variable : environment) {
    const size_t equals = variable.find('=');
    if (equals == std::string::npos) continue;
    const std::string value = variable.substr(equals + 1);
    // As in SSH_PRIVATE_KEY=/run/secrets/key.
    const bool is_path = value.starts_with('/') && reads_like_words(value);
    if (!is_path && holds_a_secret(variable.substr(0, equals), value)) remember(value);
    for (const auto [begin, end] : secrets_in_text(value))
      remember(value.substr(begin, end - begin));
  }
  for (std::string& word : masked_command_) mask(word);
}

const Secrets& Secrets::of_environment() {
  static const Secrets secrets({}, sys::environment_entries());
  return secrets;
}

void Secrets::remember(const std::string& value) {
  if (!is_distinctive(value)) return;
  const bool is_ordinary_word =
      reads_like_words(value) && value.find_first_of("0123456789") == std::string::npos;
  for (const std::string& spelling : spellings_of(value))
    known_.push_back({spelling, is_ordinary_word});
  // Text is masked line by line, and a private key has many.
  if (value.find('\n') == std::string::npos) return;
  for (const auto line : std::views::split(value, '\n')) {
    if (const std::string text(line.begin(), line.end()); text.size() >= 16)
      known_.push_back({text, false});
  }
}

bool Secrets::mask(std::string& text) const {
  std::vector<SecretSpan> spans = secrets_in_text(text);
  for (const auto& [spelling, is_ordinary_word] : known_) {
    const std::string_view beginning = std::string_view(spelling).substr(0, shortest_cut_secret);
    for (size_t at = 0; (at = text.find(beginning, at)) != std::string::npos; ++at) {
      const size_t size = length_of_secret(std::string_view(text).substr(at), spelling);
      if (size > 0 && !(is_ordinary_word && is_within_a_name(text, at, size)))
        spans.push_back({at, at + size});
    }
  }
  for (const auto [begin, end] : spans) text.replace(begin, end - begin, end - begin, '*');
  return !spans.empty();
}

std::string MaskedStream::add(std::string_view piece) {
  constexpr size_t longest_line = size_t{1} << 18U;
  constexpr size_t longest_secret = 8192;
  const size_t line_end = piece.find_last_of("\r\n");
  size_t rest = line_end == std::string_view::npos ? held_.size() + piece.size()
                                                   : piece.size() - line_end - 1;
  held_ += piece;
  if (rest == held_.size() && rest <= longest_line) return "";
  std::string ready = std::exchange(held_, {});
  // A secret may be cut off by the end of the text, so the last word stays as it came.
  const size_t last_word = ready.size() - ready.find_last_of(" \r\n,") - 1;
  const size_t unmasked = rest <= longest_line ? rest : std::min(last_word, longest_secret);
  const std::string end = ready.substr(ready.size() - unmasked);
  secrets_->mask(ready);
  ready.replace(ready.size() - unmasked, unmasked, end);
  if (rest > longest_line) rest = 2 * longest_secret;
  held_ = ready.substr(ready.size() - rest);
  ready.resize(ready.size() - rest);
  return ready;
}

std::string MaskedStream::finish() {
  secrets_->mask(held_);
  return std::exchange(held_, {});
}

}  // namespace profrun::store
