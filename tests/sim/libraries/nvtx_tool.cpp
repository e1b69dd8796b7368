// An NVTX injection library that logs ranges, as Nsight Systems would record them.

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <cstring>

#include "device/diagnostics.hpp"

namespace {

// Handles are the names themselves.
const char* text_of(const void* handle) { return static_cast<const char*>(handle); }

int push(const char* name) {
  sim::log(std::string("push ") + name);
  return 0;
}

int pop() {
  sim::log("pop");
  return 0;
}

nvtxRangeId_t start(const char* name) {
  sim::log(std::string("start ") + name);
  return 1;
}

void end(nvtxRangeId_t) { sim::log("end"); }

void* create_domain(const char* name) { return ::strdup(name); }
void* register_string(nvtxDomainHandle_t, const char* text) { return ::strdup(text); }

int push_in_domain(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* range) {
  const bool registered = range->messageType == NVTX_MESSAGE_TYPE_REGISTERED;
  const std::string name = registered ? text_of(range->message.registered) : range->message.ascii;
  return push((name + "@" + text_of(domain)).c_str());
}

int pop_in_domain(nvtxDomainHandle_t) { return pop(); }

template <typename Function>
void set(NvtxFunctionTable table, int id, Function* function) {
  *table[id] = reinterpret_cast<NvtxFunctionPointer>(function);
}

}  // namespace

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  const auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
  set(table, NVTX_CBID_CORE_RangePushA, push);
  set(table, NVTX_CBID_CORE_RangePop, pop);
  set(table, NVTX_CBID_CORE_RangeStartA, start);
  set(table, NVTX_CBID_CORE_RangeEnd, end);
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  set(table, NVTX_CBID_CORE2_DomainCreateA, create_domain);
  set(table, NVTX_CBID_CORE2_DomainRegisterStringA, register_string);
  set(table, NVTX_CBID_CORE2_DomainRangePushEx, push_in_domain);
  set(table, NVTX_CBID_CORE2_DomainRangePop, pop_in_domain);
  return 1;
}
