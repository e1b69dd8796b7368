#include "store/secrets.hpp"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <optional>
#include <ranges>
#include <string_view>

#include <nlohmann/json.hpp>

namespace profrun::store {
namespace {

constexpr size_t npos = std::string_view::npos;
constexpr size_t shortest_masked_in_text = 6;
constexpr std::string_view stars = "***";
constexpr std::string_view name_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

struct Span {
  size_t begin;
  size_t end;
};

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

/// Training has many tokens, keys and passes that are no secrets: --eos_token, --sort_key.
bool names_a_secret(std::string_view name) {
  const std::vector<std::string> words = words_in(name);
  if (words.empty()) return false;
  const std::string_view last = words.back();
  const std::string_view before = words.size() > 1 ? words[words.size() - 2] : std::string_view();
  const bool is_variable =
      std::ranges::none_of(name, [](unsigned char c) { return std::islower(c); });
  if (last == "token") {
    return !is_among(
        before, {"bos", "cls", "end",  "eod", "eos", "eot", "first",   "image", "last", "mask",
                 "max", "min", "next", "pad", "per", "sep", "special", "start", "stop", "unk"});
  }
  if (last == "key") {
    return is_variable || is_among(before, {"access", "account", "api", "app", "auth", "client",
                                            "comet", "encryption", "hf", "license", "master",
                                            "openai", "private", "secret", "signing", "wandb"});
  }
  if (last == "pwd") return name != "PWD";
  if (last == "pass")
    return is_variable || is_among(before, {"", "admin", "db", "redis", "smtp", "user"});
  return last.ends_with("password") || last.ends_with("secret") ||
         is_among(last,
                  {"accesskey", "accesstoken", "accountkey", "apikey", "apitoken", "auth",
                   "authtoken", "credential", "credentials", "passphrase", "passwd", "secretkey"});
}

/// Services give their tokens a prefix, so that they can be found.
bool looks_like_a_token(std::string_view run) {
  constexpr size_t shortest = 20;
  const auto has = [&](std::string_view characters) {
    return run.find_first_of(characters) != npos;
  };
  if (run.size() < shortest || !has("ABCDEFGHIJKLMNOPQRSTUVWXYZ")) return false;
  if (run.starts_with("hf_")) return run.find_first_of("_-.", 3) == npos;
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"AIza", "AKIA", "ASIA", "eyJ", "gho_", "ghp_", "ghs_",
                                              "github_pat_", "glpat-", "nvapi-", "sk-", "wandb_v1_",
                                              "xoxb-", "xoxp-"},
      [&](std::string_view prefix) { return run.starts_with(prefix); });
}

bool could_be_a_secret(std::string_view value) {
  return !value.empty() && !value.starts_with('$') && !value.starts_with("--") &&
         !is_among(value, {stars, "true", "True", "false", "False", "None", "null"});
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
  const std::string_view word = text.substr(name.begin, name.end - name.begin);
  const size_t next = text.find_first_not_of(" \t\"'", name.end);
  if (next == npos) return std::nullopt;
  const bool follows_space = text[name.end] == ' ' || text[name.end] == '\t';
  const bool is_login = word == "login" && text.substr(0, name.begin).ends_with("wandb ");
  if (follows_space && (is_login || is_among(word, {"Bearer", "Basic"}) ||
                        (word.starts_with('-') && names_a_secret(word)))) {
    return value_at(text, text.find_first_not_of(" \t", name.end), stops);
  }
  const bool signs_url = name.begin > 0 &&
                         (text[name.begin - 1] == '?' || text[name.begin - 1] == '&') &&
                         (word == "sig" || word.ends_with("Signature"));
  if ((text[next] != '=' && text[next] != ':') || !(signs_url || names_a_secret(word)))
    return std::nullopt;
  const size_t at = std::min(text.find_first_not_of(' ', next + 1), text.size());
  const bool is_whole_word = !is_script && text.find_first_not_of('+') == name.begin;
  const Span value = value_at(text, at, is_whole_word ? "" : stops);
  // In code, `token = next(stream)` assigns no literal, and `token == x` compares.
  const bool is_code = text.substr(at).starts_with('=') || (follows_space && value.begin == at);
  return is_code ? std::nullopt : std::optional(value);
}

/// The password of scheme://user:password@host.
std::optional<Span> password_in_url(std::string_view text, size_t after_scheme) {
  if (!text.substr(after_scheme).starts_with("://")) return std::nullopt;
  const size_t begin = after_scheme + 3;
  const std::string_view rest = text.substr(begin, text.find_first_of(" \t\n\"'", begin) - begin);
  const size_t at_sign = rest.substr(0, rest.find('/')).rfind('@');
  const size_t colon = rest.find(':');
  if (at_sign == npos || colon > at_sign) return std::nullopt;
  return Span{begin + colon + 1, begin + at_sign};
}

std::vector<Span> secrets_in(std::string_view text, bool is_script) {
  std::vector<Span> found;
  for (size_t at = 0; (at = text.find_first_of(name_characters, at)) != npos;) {
    const Span run{at, std::min(text.find_first_not_of(name_characters, at), text.size())};
    std::optional<Span> value = password_in_url(text, run.end);
    if (!value) value = value_after(text, run, is_script);
    if (looks_like_a_token(text.substr(run.begin, run.end - run.begin))) value = run;
    at = run.end;
    if (!value || !could_be_a_secret(text.substr(value->begin, value->end - value->begin)))
      continue;
    found.push_back(*value);
    at = value->end;
  }
  return found;
}

/// `previous` is the word before `word` in the command. After -c, `word` is a script.
std::vector<Span> secrets_in_word(std::string_view word, std::string_view previous) {
  const bool follows_option =
      previous.starts_with('-') && previous.find_first_not_of(name_characters) == npos;
  if (follows_option && names_a_secret(previous) && could_be_a_secret(word))
    return {{0, word.size()}};
  return secrets_in(word, follows_option && !previous.starts_with("--") && previous.ends_with('c'));
}

}  // namespace

Secrets::Secrets(std::vector<std::string> command, const std::vector<std::string>& environment)
    : masked_command_(command) {
  for (size_t index = 0; index < command.size(); ++index) {
    const std::string& word = command[index];
    const std::vector<Span> spans = secrets_in_word(word, index > 0 ? command[index - 1] : "");
    for (const auto [begin, end] : std::views::reverse(spans)) {
      remember(word.substr(begin, end - begin));
      masked_command_[index].replace(begin, end - begin, stars);
    }
  }
  for (const std::string& variable : environment) {
    const size_t equals = variable.find('=');
    if (equals == npos || !names_a_secret(std::string_view(variable).substr(0, equals))) continue;
    const std::string value = variable.substr(equals + 1);
    if (std::ranges::any_of(command, [&](const auto& word) { return word.find(value) != npos; }))
      remember(value);
  }
  for (std::string& word : masked_command_) mask(word);
}

void Secrets::remember(const std::string& value) {
  if (value.size() < shortest_masked_in_text || value.find_first_not_of("0123456789.e+-") == npos)
    return;
  values_.push_back(value);
  const std::string quoted =
      nlohmann::json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  if (quoted.size() != value.size() + 2) values_.push_back(quoted.substr(1, quoted.size() - 2));
}

bool Secrets::mask(std::string& text) const {
  bool found = false;
  for (const std::string& value : values_) {
    for (size_t at = 0; (at = text.find(value, at)) != npos; at += value.size()) {
      // Leave JSON keys alone: a password such as "duration" must not hide an event's field.
      if (at > 0 && text[at - 1] == '"' && text.compare(at + value.size(), 2, "\":") == 0) continue;
      text.replace(at, value.size(), value.size(), '*');
      found = true;
    }
  }
  return found;
}

}  // namespace profrun::store
