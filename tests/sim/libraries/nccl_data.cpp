#include "libraries/nccl_data.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include "device/memory.hpp"

namespace sim {
namespace {

using Kind = Collective::Kind;
using Contributions = std::span<const std::byte* const>;

/// Enough for losses and metrics. No kernel rewrites a gradient, so summing one at every step would
/// end in infinities.
constexpr size_t max_reduced_floats = 16;

size_t input_bytes(const Collective& call, size_t ranks) {
  const bool has_a_part_for_each =
      call.kind == Kind::reduce_scatter || call.kind == Kind::all_to_all;
  return call.bytes() * (has_a_part_for_each ? ranks : 1);
}

bool moves_data(const Collective& call, size_t ranks) {
  if (call.count == 0 || input_bytes(call, ranks) > max_moved_bytes) return false;
  const bool reduces = call.kind == Kind::all_reduce || call.kind == Kind::reduce ||
                       call.kind == Kind::reduce_scatter;
  if (!reduces || call.type <= DataType::uint64) return true;
  return (call.type == DataType::float32 || call.type == DataType::float64) &&
         call.count <= max_reduced_floats;
}

template <typename Value>
Value combine(ReduceOp op, Value left, Value right) {
  switch (op) {
    case ReduceOp::product: return static_cast<Value>(left * right);
    case ReduceOp::max: return std::max(left, right);
    case ReduceOp::min: return std::min(left, right);
    default: return static_cast<Value>(left + right);
  }
}

template <typename Value>
void reduce_as(const Collective& call, Contributions contributions, size_t first) {
  for (size_t index = 0; index < call.count; ++index) {
    const auto element = [&](const std::byte* contribution) {
      return reinterpret_cast<const Value*>(contribution)[first + index];
    };
    Value result = element(contributions.front());
    for (const std::byte* other : contributions.subspan(1)) {
      result = combine(call.op, result, element(other));
    }
    if (call.op == ReduceOp::average) result /= static_cast<Value>(contributions.size());
    static_cast<Value*>(call.output)[index] = result;
  }
}

void reduce(const Collective& call, Contributions contributions, size_t first) {
  switch (call.type) {
    case DataType::int8: return reduce_as<int8_t>(call, contributions, first);
    case DataType::uint8: return reduce_as<uint8_t>(call, contributions, first);
    case DataType::int32: return reduce_as<int32_t>(call, contributions, first);
    case DataType::uint32: return reduce_as<uint32_t>(call, contributions, first);
    case DataType::int64: return reduce_as<int64_t>(call, contributions, first);
    case DataType::uint64: return reduce_as<uint64_t>(call, contributions, first);
    case DataType::float32: return reduce_as<float>(call, contributions, first);
    default: return reduce_as<double>(call, contributions, first);
  }
}

void gather(const Collective& call, Contributions contributions, size_t offset) {
  auto* output = static_cast<std::byte*>(call.output);
  for (const std::byte* contribution : contributions) {
    output = std::copy_n(contribution + offset, call.bytes(), output);
  }
}

}  // namespace

size_t size_of(DataType type) {
  constexpr std::array<size_t, 12> sizes = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return sizes.at(static_cast<size_t>(type));
}

const char* Collective::kernel_name() const {
  switch (kind) {
    case Kind::all_reduce: return "ncclDevKernel_AllReduce_Sum_f32_RING_LL";
    case Kind::reduce: return "ncclDevKernel_Reduce_Sum_f32_RING_LL";
    case Kind::reduce_scatter: return "ncclDevKernel_ReduceScatter_Sum_f32_RING_LL";
    case Kind::broadcast: return "ncclDevKernel_Broadcast_RING_LL";
    case Kind::all_gather: return "ncclDevKernel_AllGather_RING_LL";
    default: return "ncclDevKernel_SendRecv";
  }
}

std::span<const std::byte> Collective::contribution(int rank, int ranks) const {
  if (!moves_data(*this, ranks) || (kind == Kind::broadcast && rank != root)) return {};
  return {static_cast<const std::byte*>(input), input_bytes(*this, ranks)};
}

void Collective::finish(int rank, Contributions contributions) const {
  if (!moves_data(*this, contributions.size())) return;
  switch (kind) {
    case Kind::all_reduce: return reduce(*this, contributions, 0);
    case Kind::reduce: return rank == root ? reduce(*this, contributions, 0) : void();
    case Kind::reduce_scatter: return reduce(*this, contributions, rank * count);
    case Kind::broadcast: return gather(*this, contributions.subspan(root, 1), 0);
    case Kind::all_gather: return gather(*this, contributions, 0);
    case Kind::all_to_all: return gather(*this, contributions, rank * bytes());
  }
}

}  // namespace sim
