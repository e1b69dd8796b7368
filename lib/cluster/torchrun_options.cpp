#include "cluster/torchrun_options.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <span>

#include "sys/process.hpp"

namespace profrun::cluster {
namespace {

using namespace std::string_view_literals;
using Words = std::vector<std::string>;

// From torch/distributed/run.py and launch.py of PyTorch 2.13.
constexpr std::array flags = {"--module"sv,     "--no-python"sv, "--run-path"sv,
                              "--standalone"sv, "--use-env"sv,   "--virtual-local-rank"sv};
constexpr std::array options_with_values = {"--duplicate-stderr-filters"sv,
                                            "--duplicate-stdout-filters"sv,
                                            "--event-log-handler"sv,
                                            "--local-addr"sv,
                                            "--local-ranks-filter"sv,
                                            "--log-dir"sv,
                                            "--logs-specs"sv,
                                            "--master-addr"sv,
                                            "--master-port"sv,
                                            "--max-restarts"sv,
                                            "--monitor-interval"sv,
                                            "--nnodes"sv,
                                            "--node-rank"sv,
                                            "--nproc-per-node"sv,
                                            "--numa-binding"sv,
                                            "--rdzv-backend"sv,
                                            "--rdzv-conf"sv,
                                            "--rdzv-endpoint"sv,
                                            "--rdzv-id"sv,
                                            "--redirects"sv,
                                            "--role"sv,
                                            "--shutdown-timeout"sv,
                                            "--signals-to-handle"sv,
                                            "--start-method"sv,
                                            "--tee"sv};

std::vector<std::string_view> all_names() {
  std::vector<std::string_view> names(flags.begin(), flags.end());
  names.insert(names.end(), options_with_values.begin(), options_with_values.end());
  return names;
}

/// The long name that a word spells out, without its value.
std::string written_name(const std::string& word) {
  if (word.starts_with("-m")) return "--module";
  if (word.starts_with("-r")) return "--redirects";
  if (word.starts_with("-t")) return "--tee";
  std::string name = word.substr(0, word.find('='));
  std::ranges::replace(name, '_', '-');
  return name;
}

std::string completed(const std::string& name) {
  std::vector<std::string_view> names = all_names();
  std::erase_if(names, [&](std::string_view each) { return !each.starts_with(name); });
  return names.size() == 1 ? std::string(names.front()) : name;
}

/// `before` are the words that precede torchrun, as in `env PET_NNODES=2 torchrun`.
std::optional<std::string> variable_for(std::string_view name,
                                        std::span<const std::string> before) {
  std::string variable = "PET_";
  for (const char letter : name.substr(2))
    variable += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  std::optional<std::string> value = sys::environment(variable.c_str());
  for (const std::string& word : before) {
    if (word.starts_with(variable + "=")) value = word.substr(variable.size() + 1);
  }
  return value;
}

bool is_torchrun(const std::string& word) {
  return word.ends_with("torchrun") || word.ends_with("torch.distributed.run") ||
         word.ends_with("torch.distributed.launch");
}

}  // namespace

std::optional<std::map<std::string, std::string>> torchrun_options(const Words& command) {
  auto word = std::ranges::find_if(command, is_torchrun);
  if (word == command.end()) return std::nullopt;
  std::map<std::string, std::string> options;
  for (const std::string_view name : all_names()) {
    if (const auto value = variable_for(name, {command.begin(), word}))
      options[std::string(name)] = *value;
  }
  for (++word; word != command.end() && word->starts_with('-') && *word != "--"; ++word) {
    const std::string name = completed(written_name(*word));
    const bool is_long = word->starts_with("--");
    if (std::ranges::count(flags, name) > 0) {
      options[name] = "1";
    } else if (const size_t equals = word->find('='); equals != std::string::npos) {
      options[name] = word->substr(equals + 1);
    } else if (!is_long && word->size() > 2) {
      options[name] = word->substr(2);
    } else if (word + 1 != command.end() && !word[1].starts_with("--")) {
      options[name] = *++word;
    }
  }
  return options;
}

bool is_torchrun_option(const std::string& word) {
  const bool is_glued = !word.starts_with("--") && word.size() > 2;
  return !is_glued && std::ranges::count(all_names(), written_name(word)) > 0;
}

}  // namespace profrun::cluster
