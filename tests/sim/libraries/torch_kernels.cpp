// The few kernels of PyTorch that do more here than take time: _sleep, fills, what is done to a
// loss, and the integer arithmetic by which torch.distributed sizes its objects. Their arguments
// are laid out as in torch 2.11.

#include "libraries/torch_kernels.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "device/diagnostics.hpp"
#include "device/memory.hpp"

namespace sim {
namespace {

template <typename Value>
const Value& argument(void** arguments, size_t index) {
  return *static_cast<const Value*>(arguments[index]);
}

template <typename Value>
Value* on_device(Value* address) {
  if (!location_of(address)) unmodelled("this release of PyTorch's kernel arguments");
  return address;
}

bool is_small(int count, size_t element_bytes) { return count * element_bytes <= max_moved_bytes; }

void spin(Work& work, void** arguments) { work.duration = Nanos(argument<int64_t>(arguments, 0)); }

// An elementwise kernel takes the count, the functor, and the addresses with the output first.
template <typename Bits>
void fill(Work& work, void** arguments) {
  const int count = argument<int>(arguments, 0);
  if (!is_small(count, sizeof(Bits))) return;
  work.effect = [count, value = argument<Bits>(arguments, 1),
                 target = on_device(argument<Bits*>(arguments, 2))] {
    std::fill_n(target, count, value);
  };
}

void compare_integers(Work& work, void** arguments) {
  struct Operands {
    bool* result;
    const int64_t* left;
    const int64_t* right;
  };
  const int count = argument<int>(arguments, 0);
  const auto operands = argument<Operands>(arguments, 2);
  if (!is_small(count, sizeof(int64_t))) return;
  on_device(operands.result);
  work.effect = [count, operands, relation = argument<int>(arguments, 1)] {
    for (int i = 0; i < count; ++i) {
      const int64_t left = operands.left[i];
      const int64_t right = operands.right[i];
      const std::array by_relation = {left >= right, left > right, left <= right, left < right};
      operands.result[i] = by_relation.at(relation);
    }
  };
}

template <typename Value>
struct UnaryOperands {
  Value* result;
  const Value* input;
};

void scale_scalar(Work& work, void** arguments) {
  struct Functor {
    char operation;
    float factor;
  };
  if (argument<int>(arguments, 0) != 1) return;
  const auto operands = argument<UnaryOperands<float>>(arguments, 2);
  on_device(operands.result);
  work.effect = [operands, factor = argument<Functor>(arguments, 1).factor] {
    *operands.result = *operands.input * factor;
  };
}

template <typename Value>
void add_constant_to_scalar(Work& work, void** arguments) {
  if (argument<int>(arguments, 0) != 1) return;
  const auto operands = argument<UnaryOperands<Value>>(arguments, 2);
  const auto [constant, factor] = argument<std::array<Value, 2>>(arguments, 1);
  on_device(operands.result);
  work.effect = [operands, term = constant * factor] { *operands.result = *operands.input + term; };
}

template <typename Value>
void add_scalars(Work& work, void** arguments) {
  if (argument<int>(arguments, 0) != 1) return;
  const auto operands = argument<std::array<Value*, 3>>(arguments, 2);
  on_device(operands[0]);
  work.effect = [operands, factor = argument<Value>(arguments, 1)] {
    *operands[0] = *operands[1] + factor * *operands[2];
  };
}

/// The numbers of c10::ScalarType.
enum class ScalarType : int8_t { uint8 = 0, int32 = 3, int64 = 4, float32 = 6, float64 = 7 };

/// Calls `use` with a null pointer to the type, unless the type is not one of ours.
template <typename Use>
void with_type(ScalarType type, Use use) {
  switch (type) {
    case ScalarType::uint8: return use(static_cast<uint8_t*>(nullptr));
    case ScalarType::int32: return use(static_cast<int32_t*>(nullptr));
    case ScalarType::int64: return use(static_cast<int64_t*>(nullptr));
    case ScalarType::float32: return use(static_cast<float*>(nullptr));
    case ScalarType::float64: return use(static_cast<double*>(nullptr));
  }
}

/// A copy between types, whose sixth and seventh arguments begin with those types.
void convert(Work& work, void** arguments) {
  const int count = argument<int>(arguments, 0);
  if (!is_small(count, sizeof(double))) return;
  const auto operands = argument<UnaryOperands<void>>(arguments, 2);
  on_device(operands.result);
  with_type(argument<ScalarType>(arguments, 5), [&]<typename From>(From*) {
    with_type(argument<ScalarType>(arguments, 6), [&]<typename To>(To*) {
      work.effect = [count, operands] {
        std::copy_n(static_cast<const From*>(operands.input), count,
                    static_cast<To*>(operands.result));
      };
    });
  });
}

/// The start of ReduceOp in ATen/native/cuda/Reduce.cuh.
template <typename Value>
struct Reduction {
  Value operation;
  Value identity;
  int element_bytes;
  int inputs;
  int outputs;
  std::array<int, 13> launch_configuration;
  int input_dimensions;
  std::array<unsigned, 75> input_sizes;
  std::array<unsigned, 25> input_byte_strides;
  std::array<unsigned, 126> output_offsets;
  const Value* source;
  Value* target;
};

void sum_integers(Work& work, void** arguments) {
  const auto& sum = argument<Reduction<int64_t>>(arguments, 0);
  const bool is_dense = sum.inputs == 1 ||
                        (sum.input_dimensions == 1 && sum.input_byte_strides[0] == sizeof(int64_t));
  if (sum.outputs != 1 || !is_dense || !is_small(sum.inputs, sizeof(int64_t))) return;
  work.effect = [count = sum.inputs, source = on_device(sum.source),
                 target = on_device(sum.target)] {
    *target = std::accumulate(source, source + count, int64_t{0});
  };
}

/// A loss would otherwise be whatever its block held before, which can look like NaN.
void reduce_to_zero(Work& work, void** arguments) {
  const auto& reduction = argument<Reduction<float>>(arguments, 0);
  if (reduction.outputs == 1) work.effect = [target = on_device(reduction.target)] { *target = 0; };
}

struct KnownKernel {
  std::string_view family;
  std::string_view functor;
  KernelModel model;
};

constexpr std::string_view elementwise = "ed_elementwise_kernel";  // Vectorized or unrolled.
constexpr std::array known_kernels = std::to_array<KnownKernel>({
    {"spin_kernel", "", spin},
    {elementwise, "FillFunctorIbE", fill<uint8_t>},
    {elementwise, "FillFunctorIhE", fill<uint8_t>},
    {elementwise, "FillFunctorIN3c104HalfE", fill<uint16_t>},
    {elementwise, "FillFunctorIN3c108BFloat16E", fill<uint16_t>},
    {elementwise, "FillFunctorIiE", fill<uint32_t>},
    {elementwise, "FillFunctorIfE", fill<uint32_t>},
    {elementwise, "FillFunctorIlE", fill<uint64_t>},
    {elementwise, "FillFunctorIdE", fill<uint64_t>},
    {elementwise, "CompareFunctorIlEESt5arrayIPcLm3E", compare_integers},
    {elementwise, "UnaryFunctorIfffNS0_15binary_internal10MulFunctorIfE", scale_scalar},
    {elementwise, "CUDAFunctorOnSelf_addIfE", add_constant_to_scalar<float>},
    {elementwise, "CUDAFunctorOnSelf_addIlE", add_constant_to_scalar<int64_t>},
    {elementwise, "CUDAFunctor_addIfE", add_scalars<float>},
    {elementwise, "CUDAFunctor_addIlE", add_scalars<int64_t>},
    {"ReduceOpIl", "11sum_functorIlllE", sum_integers},
    {"ReduceOpIf", "11sum_functorIfffE", reduce_to_zero},
    {"ReduceOpIf", "MeanOpsIffffE", reduce_to_zero},
    {"ReduceOpIf", "NormTwoOpsIfff", reduce_to_zero},
});

}  // namespace

KernelModel model_of(std::string_view mangled_name) {
  const auto has = [&](std::string_view part) {
    return mangled_name.find(part) != std::string_view::npos;
  };
  if (has("WithCast")) return has("direct_copy_kernel") ? convert : nullptr;
  for (const KnownKernel& kernel : known_kernels) {
    if (has(kernel.family) && has(kernel.functor)) return kernel.model;
  }
  return nullptr;
}

}  // namespace sim
