#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

/// Finds tokens and passwords by how they look. They are known by the name before them
/// (`--hf_token x`, `WANDB_API_KEY=x`, `"password": "x"`), by their place (`user:x@host`,
/// `Bearer x`, `wandb login x`), or by their own prefix (`hf_`, `ghp_`).
namespace profrun::store {

struct SecretSpan {
  size_t begin;
  size_t end;
};

/// Whether a variable of that name holds a secret, if it has that value.
bool holds_a_secret(std::string_view name, std::string_view value);
/// Whether it is made of words, as `val_loss`, `top5Accuracy` and `/etc/keys` are.
bool reads_like_words(std::string_view text);
/// Numbers and texts of under 6 bytes occur by chance, so they are masked only in the command.
bool is_distinctive(std::string_view value);

/// `before` has the words before `word` in the command. That also holds inside a shell's script.
std::vector<SecretSpan> secrets_in_argument(std::string_view word,
                                            std::span<const std::string> before);
/// For output, source code and JSON. No span holds a number, a key or a quote of JSON's, so JSON
/// stays valid when they are overwritten.
std::vector<SecretSpan> secrets_in_text(std::string_view text);

}  // namespace profrun::store
