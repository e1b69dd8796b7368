// Any text through the masking, whole and in pieces. JSON must stay JSON.

#include <cstdlib>

#include <nlohmann/json.hpp>

#include "store/secrets.hpp"

using namespace profrun;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const store::Secrets secrets({"--password", R"(a"b\cdefghijklmn)"}, {"API_KEY=pytorch"});
  const std::string text(reinterpret_cast<const char*>(data), size);
  std::string masked = text;
  secrets.mask(masked);
  store::MaskedStream stream(secrets);
  std::string pieces = stream.add(text.substr(0, size / 2));
  pieces += stream.add(text.substr(size / 2));
  pieces += stream.finish();
  if (pieces.size() != size) std::abort();
  if (nlohmann::json::accept(text) && !nlohmann::json::accept(masked)) std::abort();
  const store::Secrets of_command({"sh", "-c", text, text}, {text});
  return 0;
}
