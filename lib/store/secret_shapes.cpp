#include "store/secret_shapes.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <initializer_list>
#include <optional>

namespace profrun::store {
namespace {

using Span = SecretSpan;

constexpr size_t npos = std::string_view::npos;
constexpr std::string_view name_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
constexpr std::string_view letters_and_digits = name_characters.substr(0, 62);
constexpr std::string_view capitals = name_characters.substr(26, 26);
constexpr std::string_view digits = name_characters.substr(52, 10);
constexpr size_t shortest_token = 20;

constexpr std::array<bool, 256> name_character_table = [] {
  std::array<bool, 256> table{};
  for (const char each : name_characters) table.at(static_cast<unsigned char>(each)) = true;
  return table;
}();

/// The first run of name characters from `at` on. It is empty at the end of the text.
Span next_name(std::string_view text, size_t at) {
  const auto is_of_name = [&](size_t index) {
    return name_character_table[static_cast<unsigned char>(text[index])];
  };
  while (at < text.size() && !is_of_name(at)) ++at;
  // The letter of an escape such as \n.
  if (at > 0 && at < text.size() && text[at - 1] == '\\' &&
      (text[at] == 'n' || text[at] == 'r' || text[at] == 't'))
    ++at;
  size_t end = at;
  while (end < text.size() && is_of_name(end)) ++end;
  return {at, end};
}

std::string_view text_in(std::string_view text, Span span) {
  return text.substr(span.begin, span.end - span.begin);
}

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

/// "--wandb.apiKey" gives wandb, api and key.
std::vector<std::string> words_in(std::string_view name) {
  std::vector<std::string> words;
  unsigned char previous = '-';
  for (const unsigned char c : name) {
    const bool begins =
        std::isalnum(previous) == 0 || (std::islower(previous) != 0 && std::isupper(c) != 0);
    previous = c;
    if (std::isalnum(c) == 0) continue;
    if (begins) words.emplace_back();
    words.back() += static_cast<char>(std::tolower(c));
  }
  return words;
}

enum class NameKind {
  other,
  ambiguous,  ///< As METRIC_KEY, which holds a secret only if its value is no word.
  secret,
};

/// Training has many tokens, keys and passes that are no secrets: --eos_token, --sort_key.
NameKind kind_of_name(std::string_view name) {
  const std::vector<std::string> words = words_in(name);
  if (words.empty()) return NameKind::other;
  const std::string_view last = words.back();
  const std::string_view before = words.size() > 1 ? words[words.size() - 2] : std::string_view();
  const bool is_variable =
      std::ranges::none_of(name, [](unsigned char c) { return std::islower(c); });
  const auto secret_if = [](bool holds) { return holds ? NameKind::secret : NameKind::other; };
  if (last == "token") {
    return secret_if(!is_among(
        before, {"bos", "cls", "end",  "eod", "eos", "eot", "first",   "image", "last", "mask",
                 "max", "min", "next", "pad", "per", "sep", "special", "start", "stop", "unk"}));
  }
  if (last == "key") {
    if (is_among(before,
                 {"access", "account", "api", "app", "auth", "client", "comet", "encryption", "hf",
                  "license", "master", "openai", "private", "secret", "signing", "wandb"}))
      return NameKind::secret;
    return is_variable ? NameKind::ambiguous : NameKind::other;
  }
  if (last == "pwd") return secret_if(name != "PWD");
  if (last == "pass")
    return secret_if(is_variable || is_among(before, {"", "admin", "db", "redis", "smtp", "user"}));
  if (is_among(last, {"auth", "credential", "credentials", "pat"}))
    return is_variable || last != "pat" ? NameKind::ambiguous : NameKind::other;
  return secret_if(last.ends_with("password") || last.ends_with("secret") ||
                   is_among(last, {"accesskey", "accesstoken", "accountkey", "apikey", "apitoken",
                                   "authtoken", "passphrase", "passwd", "secretkey"}));
}

bool names_a_secret(std::string_view name) { return kind_of_name(name) != NameKind::other; }

/// The last three letters, in lower case, as one number.
constexpr uint32_t ending_of(std::string_view name) {
  uint32_t ending = 0;
  for (const char letter : name.substr(name.size() - 3))
    ending = ending << 8U | static_cast<unsigned char>(letter);
  return ending | 0x202020U;
}

/// A quick test, since every name in every event comes here.
bool may_introduce_a_secret(std::string_view name) {
  switch (name.size() < 3 ? 0 : ending_of(name)) {
    case ending_of("auth"):
    case ending_of("Basic"):
    case ending_of("Bearer"):
    case ending_of("credential"):
    case ending_of("credentials"):
    case ending_of("key"):
    case ending_of("login"):
    case ending_of("pass"):
    case ending_of("passphrase"):
    case ending_of("passwd"):
    case ending_of("password"):
    case ending_of("pat"):
    case ending_of("pwd"):
    case ending_of("secret"):
    case ending_of("sig"):
    case ending_of("Signature"):
    case ending_of("token"): return true;
    default: return false;
  }
}

/// Services give their tokens a prefix, so that they can be found.
bool looks_like_a_token(std::string_view run) {
  if (run.size() < shortest_token) return false;
  const std::string_view first_word = run.substr(0, run.find_first_not_of(letters_and_digits, 3));
  if (run.starts_with("hf_") || run.starts_with("AKIA") || run.starts_with("ASIA"))
    return first_word.size() >= shortest_token && first_word.find_first_of(capitals) != npos;
  const bool has_prefix = std::ranges::any_of(
      std::initializer_list<std::string_view>{
          "AIza", "eyJ", "gho_", "ghp_", "ghs_", "ghu_", "github_pat_", "glpat-", "gsk_", "nvapi-",
          "pypi-AgE", "sk-", "sk_live_", "wandb_v1_", "xoxb-", "xoxp-", "ya29."},
      [&](std::string_view prefix) { return run.starts_with(prefix); });
  return has_prefix && !reads_like_words(run);
}

/// A token begins a name, or follows a separator or a URL's escape within it.
std::optional<Span> token_in(std::string_view text, Span name) {
  for (size_t at = name.begin; at + shortest_token <= name.end; ++at) {
    const bool may_begin = at == name.begin || text[at - 1] == '-' || text[at - 1] == '_' ||
                           text[at - 1] == '.' || (at >= 3 && text[at - 3] == '%');
    if (may_begin && looks_like_a_token(text_in(text, {at, name.end}))) return Span{at, name.end};
  }
  return std::nullopt;
}

bool could_be_a_secret(std::string_view value) {
  return !value.empty() && !value.starts_with('$') && !value.starts_with("--") &&
         !is_among(value, {"***", "true", "True", "false", "False", "None", "null"});
}

/// Where the key of `wandb login [--options] KEY` begins.
std::optional<size_t> key_of_login(std::string_view text, Span name) {
  if (text_in(text, name) != "login" || !text.substr(0, name.begin).ends_with("wandb "))
    return std::nullopt;
  for (size_t at = name.end; at < text.size() && text[at] == ' ';) {
    at = text.find_first_not_of(' ', at);
    if (at == npos) break;
    if (text[at] != '-') return at;
    const bool takes_value = text.substr(at).starts_with("--host ");
    at = text.find(' ', takes_value ? at + 7 : at);
  }
  return std::nullopt;
}

/// Whether the value follows the name after a space.
bool is_option_or_scheme(std::string_view word) {
  return is_among(word, {"Bearer", "Basic"}) || (word.starts_with('-') && names_a_secret(word));
}

bool signs_a_url(std::string_view text, Span name) {
  const std::string_view word = text_in(text, name);
  return name.begin > 0 && (text[name.begin - 1] == '?' || text[name.begin - 1] == '&') &&
         (word == "sig" || word.ends_with("Signature"));
}

/// The value that begins at `at`. It runs to its closing quote, or else to one of `stops`.
Span value_at(std::string_view text, size_t at, std::string_view stops) {
  if (at < text.size() && (text[at] == '"' || text[at] == '\'')) {
    return {at + 1, std::min(text.find(text[at], at + 1), text.size())};
  }
  return {at, std::min(text.find_first_of(stops, at), text.size())};
}

/// The secret that `name` introduces in `text`, which is one word of the command. Only in a script
/// does a space end a value.
std::optional<Span> value_after(std::string_view text, Span name, bool is_script) {
  constexpr std::string_view stops = " \t\n\"'&;,)}";
  const std::string_view word = text_in(text, name);
  const size_t next = text.find_first_not_of(" \t\"'", name.end);
  if (next == npos) return std::nullopt;
  if (const std::optional<size_t> key = key_of_login(text, name))
    return value_at(text, *key, stops);
  const bool follows_space = text[name.end] == ' ' || text[name.end] == '\t';
  if (follows_space && is_option_or_scheme(word))
    return value_at(text, text.find_first_not_of(" \t", name.end), stops);
  if (text[next] != '=' && text[next] != ':') return std::nullopt;
  const size_t at = std::min(text.find_first_not_of(' ', next + 1), text.size());
  const bool is_whole_word = !is_script && text.find_first_not_of('+') == name.begin;
  const Span value = value_at(text, at, is_whole_word ? "" : stops);
  // In code, `token = next(stream)` assigns no literal, and `token == x` compares.
  const bool is_code = text.substr(at).starts_with('=') || (follows_space && value.begin == at);
  const bool is_secret = signs_a_url(text, name) || names_a_secret(word);
  return is_secret && !is_code ? std::optional(value) : std::nullopt;
}

/// The secret that `name` introduces in any text, whose quotes may be escaped. Prose and code are
/// full of such names, so the value must be in quotes, or else be no word.
std::optional<Span> literal_after(std::string_view text, Span name) {
  const std::string_view word = text_in(text, name);
  if (!may_introduce_a_secret(word)) return std::nullopt;
  const size_t next = text.find_first_not_of(" \\\"']", name.end);
  if (next == npos) return std::nullopt;
  const bool is_assigned = text[next] == '=' || text[next] == ':';
  const std::optional<size_t> key = key_of_login(text, name);
  if (is_assigned ? !names_a_secret(word) && !signs_a_url(text, name)
                  : !key && !is_option_or_scheme(word))
    return std::nullopt;
  const size_t begin = is_assigned ? text.find_first_not_of(" \\\"'", next + 1)
                                   : text.find_first_not_of(" \\\"',", key.value_or(name.end));
  if (begin == npos || text[begin - 1] == '\\') return std::nullopt;
  const Span value{begin,
                   std::min(text.find_first_of(" \t\r\n\\\"'&;,()[]{}<>", begin), text.size())};
  const std::string_view found = text_in(text, value);
  const std::string_view rest = text.substr(value.end);
  const bool is_quoted = text[begin - 1] == '"' || text[begin - 1] == '\'';
  const bool is_code = rest.starts_with("\":") || rest.starts_with('(') || rest.starts_with('[');
  const bool is_literal =
      !reads_like_words(found) || (is_quoted && kind_of_name(word) == NameKind::secret);
  return is_literal && !is_code && is_distinctive(found) ? std::optional(value) : std::nullopt;
}

/// The password of scheme://user:password@host. It may hold slashes, as the keys of AWS do.
std::optional<Span> password_in_url(std::string_view text, size_t after_scheme) {
  if (!text.substr(after_scheme).starts_with("://")) return std::nullopt;
  const size_t begin = after_scheme + 3;
  std::string_view rest = text.substr(begin, 1024);
  rest = rest.substr(0, rest.find_first_of(" \t\r\n\"'"));
  const size_t colon = rest.find(':');
  const size_t slash = rest.find('/');
  const size_t first_at = rest.find('@', colon);
  const bool is_port =
      slash < first_at && rest.find_first_not_of(digits, colon + 1) == slash && slash > colon + 1;
  if (first_at == npos || slash < colon || is_port || rest.starts_with('[')) return std::nullopt;
  return Span{begin + colon + 1, begin + rest.substr(0, rest.find('/', first_at)).rfind('@')};
}

template <typename ValueAfter>
std::vector<Span> find_secrets(std::string_view text, const ValueAfter& value_after_name) {
  std::vector<Span> found;
  for (size_t at = 0; at < text.size();) {
    const Span name = next_name(text, at);
    at = name.end;
    const bool may_matter = name.end - name.begin >= shortest_token ||
                            text.substr(name.end).starts_with(':') ||
                            may_introduce_a_secret(text_in(text, name));
    if (!may_matter) continue;
    std::optional<Span> value = token_in(text, name);
    if (!value) value = password_in_url(text, name.end);
    if (!value) value = value_after_name(name);
    if (!value || !could_be_a_secret(text_in(text, *value))) continue;
    found.push_back(*value);
    at = value->end;
  }
  return found;
}

bool follows_login(std::span<const std::string> before) {
  size_t end = before.size();
  while (end > 1 && (before[end - 1].starts_with('-') || before[end - 2] == "--host")) --end;
  return end > 1 && before[end - 1] == "login" && before[end - 2].ends_with("wandb") &&
         before.back() != "--host";
}

}  // namespace

bool reads_like_words(std::string_view text) {
  constexpr size_t longest_word = 14;
  constexpr size_t most_digits = 4;
  const std::vector<std::string> words = words_in(text);
  const auto is_word = [](std::string_view word) {
    const size_t letters = word.find_last_not_of(digits) + 1;
    return letters <= longest_word && word.size() - letters <= most_digits &&
           word.substr(0, letters).find_first_of(digits) == npos;
  };
  const auto is_plain = [](char c) {
    return name_character_table.at(static_cast<unsigned char>(c)) || c == '/' || c == ' ' ||
           c == '~';
  };
  // Random letters of both cases fall apart into words of two.
  return std::ranges::all_of(text, is_plain) && std::ranges::all_of(words, is_word) &&
         text.size() >= 3 * words.size();
}

bool is_distinctive(std::string_view value) {
  return value.size() >= 6 && value.find_first_not_of("0123456789.eE+-*") != npos &&
         !is_among(value, {"Infinity", "-Infinity"});
}

bool holds_a_secret(std::string_view name, std::string_view value) {
  if (!could_be_a_secret(value)) return false;
  const NameKind kind = kind_of_name(name);
  if (kind == NameKind::secret) return true;
  const std::vector<std::string> words = words_in(name);
  const auto mentions = [&](std::initializer_list<std::string_view> wanted) {
    return std::ranges::any_of(words, [&](const auto& word) { return is_among(word, wanted); });
  };
  // HF_TOKEN_2 holds a secret, and TOKEN_DIR and TOKEN_URL say where one is.
  const bool is_place = value.starts_with('/') || value.find("://") != npos;
  // As EOS_TOKEN=<|endoftext|> is.
  const bool is_of_text = value.starts_with('<') || value.starts_with('[');
  const bool may_hold = kind == NameKind::ambiguous || mentions({"dsn", "webhook"}) ||
                        (!is_place && !is_of_text &&
                         mentions({"apikey", "key", "passwd", "password", "secret", "token"}));
  constexpr size_t shortest_guessed = 8;
  return may_hold && value.size() >= shortest_guessed && !reads_like_words(value);
}

std::vector<Span> secrets_in_argument(std::string_view word, std::span<const std::string> before) {
  const std::string_view previous = before.empty() ? std::string_view() : before.back();
  const bool follows_option =
      previous.starts_with('-') && previous.find_first_not_of(name_characters) == npos;
  if (could_be_a_secret(word) &&
      ((follows_option && names_a_secret(previous)) || follows_login(before)))
    return {{0, word.size()}};
  const bool is_script = follows_option && !previous.starts_with("--") && previous.ends_with('c');
  return find_secrets(word, [&](Span name) { return value_after(word, name, is_script); });
}

std::vector<Span> secrets_in_text(std::string_view text) {
  return find_secrets(text, [&](Span name) { return literal_after(text, name); });
}

}  // namespace profrun::store
