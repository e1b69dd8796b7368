// With --step-range, the launcher names libprofrun.so in $NVTX_INJECTION64_PATH, and NVTX sends a
// program's ranges here. They become steps and ranges.

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <bit>

#include "agent/instance.hpp"
#include "agent/nvtx_ranges.hpp"

namespace profrun::agent {
namespace {

/// The handle of a domain or a registered string is its text. NVTX never takes a string back.
const char* text_of(const void* handle) {
  return handle != nullptr ? static_cast<const char*>(handle) : "";
}

/// wchar_t is UTF-32 on Linux.
std::string narrow(const wchar_t* wide) {
  std::string text;
  for (; wide != nullptr && *wide != 0; ++wide) {
    const auto code = std::bit_cast<uint32_t>(*wide);
    const unsigned more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    constexpr std::array<unsigned, 4> leads = {0, 0xC0, 0xE0, 0xF0};
    text += static_cast<char>(leads[more] | code >> (6 * more));
    for (unsigned left = more; left > 0; --left)
      text += static_cast<char>(0x80U | (code >> (6 * (left - 1)) & 0x3FU));
  }
  return text;
}

std::string_view message(const char* text, std::string&) { return text_of(text); }

std::string_view message(const wchar_t* text, std::string& storage) {
  return storage = narrow(text);
}

std::string_view message(const nvtxEventAttributes_t* range, std::string& storage) {
  switch (range != nullptr ? range->messageType : NVTX_MESSAGE_UNKNOWN) {
    case NVTX_MESSAGE_TYPE_ASCII: return text_of(range->message.ascii);
    case NVTX_MESSAGE_TYPE_UNICODE: return message(range->message.unicode, storage);
    case NVTX_MESSAGE_TYPE_REGISTERED: return text_of(range->message.registered);
    default: return "";
  }
}

template <typename Message>
int push_in(nvtxDomainHandle_t domain, Message what) {
  return ask_agent(NVTX_NO_PUSH_POP_TRACKING, [&](Agent& agent) {
    std::string storage;
    return agent.nvtx().push(text_of(domain), message(what, storage));
  });
}

int pop_in(nvtxDomainHandle_t domain) {
  return ask_agent(NVTX_NO_PUSH_POP_TRACKING,
                   [&](Agent& agent) { return agent.nvtx().pop(text_of(domain)); });
}

template <typename Message>
nvtxRangeId_t start_in(nvtxDomainHandle_t domain, Message what) {
  return ask_agent<nvtxRangeId_t>(0, [&](Agent& agent) {
    std::string storage;
    return agent.nvtx().start(text_of(domain), message(what, storage));
  });
}

void end_in(nvtxDomainHandle_t, nvtxRangeId_t id) {
  with_agent([&](Agent& agent) { agent.nvtx().end(id); });
}

template <typename Message>
int push(Message what) {
  return push_in(nullptr, what);
}

template <typename Message>
nvtxRangeId_t start(Message what) {
  return start_in(nullptr, what);
}

template <typename Message>
const char* create_domain(Message name) {
  return ask_agent<const char*>(nullptr, [&](Agent& agent) {
    std::string storage;
    return agent.nvtx().intern(message(name, storage));
  });
}

template <typename Message>
const char* register_string(nvtxDomainHandle_t, Message text) {
  return create_domain(text);
}

class Table {
 public:
  Table(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module) {
    if (callbacks.GetModuleFunctionTable(module, &slots_, &size_) == 0) size_ = 0;
  }

  template <typename Function>
  void set(unsigned id, Function* function) {
    if (id < size_ && slots_[id] != nullptr)
      *slots_[id] = reinterpret_cast<NvtxFunctionPointer>(function);
  }

 private:
  NvtxFunctionTable slots_ = nullptr;
  unsigned size_ = 0;
};

}  // namespace
}  // namespace profrun::agent

/// Each shared object has its own copy of NVTX, and each calls this.
extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtx2(
    NvtxGetExportTableFunc_t get_table) {
  using namespace profrun::agent;
  using Attributes = const nvtxEventAttributes_t*;
  const auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  if (callbacks == nullptr) return 0;

  // With a variant of push left out, its pops would end other ranges.
  Table core(*callbacks, NVTX_CB_MODULE_CORE);
  core.set(NVTX_CBID_CORE_RangePushA, push<const char*>);
  core.set(NVTX_CBID_CORE_RangePushW, push<const wchar_t*>);
  core.set(NVTX_CBID_CORE_RangePushEx, push<Attributes>);
  core.set(NVTX_CBID_CORE_RangePop, +[] { return pop_in(nullptr); });
  core.set(NVTX_CBID_CORE_RangeStartA, start<const char*>);
  core.set(NVTX_CBID_CORE_RangeStartW, start<const wchar_t*>);
  core.set(NVTX_CBID_CORE_RangeStartEx, start<Attributes>);
  core.set(NVTX_CBID_CORE_RangeEnd, +[](nvtxRangeId_t id) { end_in(nullptr, id); });

  Table domains(*callbacks, NVTX_CB_MODULE_CORE2);
  domains.set(NVTX_CBID_CORE2_DomainCreateA, create_domain<const char*>);
  domains.set(NVTX_CBID_CORE2_DomainCreateW, create_domain<const wchar_t*>);
  domains.set(NVTX_CBID_CORE2_DomainRegisterStringA, register_string<const char*>);
  domains.set(NVTX_CBID_CORE2_DomainRegisterStringW, register_string<const wchar_t*>);
  domains.set(NVTX_CBID_CORE2_DomainRangePushEx, push_in<Attributes>);
  domains.set(NVTX_CBID_CORE2_DomainRangePop, pop_in);
  domains.set(NVTX_CBID_CORE2_DomainRangeStartEx, start_in<Attributes>);
  domains.set(NVTX_CBID_CORE2_DomainRangeEnd, end_in);
  return 1;
}
