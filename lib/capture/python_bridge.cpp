#include "capture/python_bridge.hpp"

#include <array>
#include <atomic>
#include <charconv>
#include <stdexcept>

namespace profrun::capture::python {
namespace {

std::atomic<const Calls*> connected = nullptr;

}  // namespace

void connect(const Calls* calls) { connected = calls; }

std::string ask(const char* request, const std::string& argument) {
  const Calls* calls = connected;
  if (calls == nullptr) throw std::runtime_error("Python is no longer running");
  std::array<char, 512> reply{};
  const bool answered = calls->ask(request, argument.c_str(), reply.data(), reply.size() - 1);
  if (!answered) throw std::runtime_error(reply.data());
  return reply.data();
}

std::string ask_if_possible(const char* request, const std::string& argument) {
  try {
    return connected != nullptr ? ask(request, argument) : "";
  } catch (const std::runtime_error&) {
    return "";
  }
}

std::optional<int> cuda_device() {
  const std::string answer = ask_if_possible("cuda_device");
  int ordinal = 0;
  const auto parsed = std::from_chars(answer.data(), answer.data() + answer.size(), ordinal);
  return parsed.ec == std::errc() ? std::optional(ordinal) : std::nullopt;
}

void cut_full_window_soon() {
  if (const Calls* calls = connected) calls->ask_later("cut_full_window");
}

}  // namespace profrun::capture::python
