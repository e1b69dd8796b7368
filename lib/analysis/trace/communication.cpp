#include "analysis/trace/communication.hpp"

#include <array>
#include <cctype>

#include "analysis/to_vector.hpp"
#include "analysis/trace/names.hpp"

namespace profrun::analysis {
namespace {

using trace::Kind;
using trace::Span;
using Node = Nesting::Node;
using Text = std::string_view;

bool is_of_known_library(Text kernel) {
  if (kernel.starts_with("void ")) kernel.remove_prefix(5);
  return kernel.starts_with("nccl") || kernel.starts_with("rccl") ||
         has_any(kernel, {"ncclKernel", "ncclDevKernel", "rcclKernel", "rcclDevKernel", "multimem_",
                          "one_shot_all_reduce", "two_shot_all_reduce", "symmetric_memory::",
                          "nvshmem", "deep_ep::", "dpsk::ep::", "userbuffers_"});
}

/// "ncclDevKernel_AllReduce", "c10d::allreduce_" and "nccl:all_reduce" give "all_reduce". Empty if
/// the name says nothing.
Text kind_named(Text name) {
  std::string letters;
  for (const unsigned char letter : name.substr(0, name.rfind('('))) {
    if (letter != '_') letters += static_cast<char>(std::tolower(letter));
  }
  // A kind comes before those whose names it holds.
  constexpr auto kinds = std::to_array<std::pair<Text, Text>>({{"allreduce", "all_reduce"},
                                                               {"reducescatter", "reduce_scatter"},
                                                               {"allgather", "all_gather"},
                                                               {"alltoall", "all_to_all"},
                                                               {"broadcast", "broadcast"},
                                                               {"barrier", "barrier"},
                                                               {"send", "send_recv"},
                                                               {"recv", "send_recv"},
                                                               {"reduce", "reduce"},
                                                               {"gather", "gather"},
                                                               {"scatter", "scatter"}});
  const auto* found =
      std::ranges::find_if(kinds, [&](const auto& kind) { return has(letters, kind.first); });
  return found != kinds.end() ? found->second : "";
}

bool is_collective_operator(Text name) {
  if (name == "record_param_comms" || name.starts_with("c10d::") || name.starts_with("nccl:"))
    return true;
  // Those that also compute or pack, such as symm_mem::fused_all_gather_matmul, are not.
  const Text kind = kind_named(name);
  return has(name, "::") && !name.starts_with("aten::") &&
         (kind.starts_with("all_") || kind == "reduce_scatter") &&
         !has_any(name, {"fused", "matmul", "gemm", "norm", "copy", "autograd::"});
}

/// The innermost operator around the launch of `work`, or null.
const Node* operator_of(const HostTimeline& host, const Span& work) {
  const Span* launch = host.launches.of(work);
  const Node* node = launch != nullptr ? host.calls.at(launch->track, launch->start) : nullptr;
  while (node != nullptr && node->span->kind != Kind::op) node = node->parent;
  return node;
}

CollectiveKernel describe(const HostTimeline& host, const Span& kernel) {
  const trace::Trace& trace = host.trace;
  auto known = trace.collectives.find(trace.index_of(kernel));
  Text kind;
  for (const Node* node = operator_of(host, kernel); node != nullptr; node = node->parent) {
    const std::string& name = trace.names[node->span->name];
    if (!is_collective_operator(name)) break;
    if (known == trace.collectives.end())
      known = trace.collectives.find(trace.index_of(*node->span));
    if (kind.empty()) kind = kind_named(name);
  }
  CollectiveKernel result{.end = trace.base + kernel.end(), .duration = kernel.duration};
  if (known != trace.collectives.end()) {
    const trace::Collective& collective = known->second;
    const std::string& purpose = trace.names[collective.purpose];
    const bool says_more = !purpose.empty() && purpose != "undefined" && purpose != "default_pg";
    result.group = trace.names[collective.group] + (says_more ? " (" + purpose + ")" : "");
    result.members = trace.names[collective.members];
    result.group_size = collective.group_size;
    result.bytes = collective.bytes;
    if (const Text own = kind_named(trace.names[collective.name]); !own.empty()) kind = own;
  }
  // The last resort, since older versions of NCCL run all collectives in a kernel named SendRecv.
  if (kind.empty()) kind = kind_named(trace.names[kernel.name]);
  result.kind = kind.empty() ? "other" : kind;
  result.step = trace.names[host.name_around_launch(host.steps, kernel)];
  return result;
}

}  // namespace

std::vector<bool> communicating_names(const HostTimeline& host, const Work& work) {
  const trace::Names& names = host.trace.names;
  enum class Seen : uint8_t { never, without_operator, under_collectives, communicates, computes };
  std::vector<Seen> seen(names.size());
  for (const Span* span : work) {
    Seen& state = seen[span->name];
    if (span->kind != Kind::kernel || state >= Seen::communicates) continue;
    if (state == Seen::never) {
      const std::string& name = names[span->name];
      state = is_of_known_library(name)   ? Seen::communicates
              : has(name, "at::native::") ? Seen::computes
                                          : Seen::without_operator;
      if (state != Seen::without_operator) continue;
    }
    if (const Node* node = operator_of(host, *span))
      state = is_collective_operator(names[node->span->name]) ? Seen::under_collectives
                                                              : Seen::computes;
  }
  return to_vector(seen, [](Seen state) {
    return state == Seen::under_collectives || state == Seen::communicates;
  });
}

std::vector<CollectiveKernel> collective_kernels(const HostTimeline& host, const Work& work,
                                                 const std::vector<bool>& communicates) {
  Work own;
  std::map<int, std::vector<Interval>> compute;
  for (const Span* span : work) {
    if (span->kind != Kind::kernel) continue;
    if (communicates[span->name]) {
      own.push_back(span);
    } else {
      compute[span->device].push_back({span->start, span->end()});
    }
  }
  std::ranges::stable_sort(own, {}, &Span::correlation);
  std::map<int, Cover<>> covers;
  std::vector<CollectiveKernel> kernels;
  for (const Span* span : own) {
    if (!covers.contains(span->device))
      covers.emplace(span->device, std::move(compute[span->device]));
    kernels.emplace_back(describe(host, *span)).exposed =
        covers.at(span->device).uncovered({span->start, span->end()});
    kernels.back().traced = span->end() - work.front()->start;
  }
  const auto is_in_no_step = [](const CollectiveKernel& kernel) { return kernel.step.empty(); };
  if (!std::ranges::all_of(kernels, is_in_no_step)) std::erase_if(kernels, is_in_no_step);
  return kernels;
}

}  // namespace profrun::analysis
