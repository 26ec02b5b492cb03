// Attaches to NVTX as Nsight does, through its injection interface.

#include "profiler.hpp"

#define NVTX_NO_IMPL  // the types, without the weak definition of the hook below
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <atomic>
#include <string_view>
#include <utility>

namespace {

thread_local std::vector<ferry::test::profiled_range> ranges;
std::atomic<nvtxRangeId_t> last_id{0};
char ours = 0;
char others = 0;

bool is_ours(nvtxDomainHandle_t domain) { return static_cast<void*>(domain) == &ours; }

nvtxDomainHandle_t create_domain(const char* name) {
  return reinterpret_cast<nvtxDomainHandle_t>(name == std::string_view{"ferry"} ? &ours : &others);
}

int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* event) {
  if (is_ours(domain)) ranges.push_back({event->message.ascii, event->payload.ullValue});
  return 0;
}

int pop(nvtxDomainHandle_t domain) {
  const auto open =
      std::find_if(ranges.rbegin(), ranges.rend(), [](const auto& range) { return !range.closed && range.id == 0; });
  if (is_ours(domain) && open != ranges.rend()) open->closed = true;
  return 0;
}

nvtxRangeId_t start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* event) {
  if (!is_ours(domain)) return 0;
  ranges.push_back({event->message.ascii, event->payload.ullValue, false, ++last_id});
  return ranges.back().id;
}

void end(nvtxDomainHandle_t domain, nvtxRangeId_t id) {
  const auto started = std::ranges::find(ranges, id, &ferry::test::profiled_range::id);
  if (is_ours(domain) && started != ranges.end()) started->closed = true;
}

int attach(NvtxGetExportTableFunc_t get_table) {
  NvtxFunctionTable table = nullptr;
  unsigned int size = 0;
  static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(create_domain);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(push);
  *table[NVTX_CBID_CORE2_DomainRangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  *table[NVTX_CBID_CORE2_DomainRangeStartEx] = reinterpret_cast<NvtxFunctionPointer>(start);
  *table[NVTX_CBID_CORE2_DomainRangeEnd] = reinterpret_cast<NvtxFunctionPointer>(end);
  return 1;
}

}  // namespace

extern "C" {
NvtxInitializeInjectionNvtxFunc_t InitializeInjectionNvtx2_fnptr = attach;
}

std::vector<ferry::test::profiled_range> ferry::test::take_ranges() { return std::exchange(ranges, {}); }
