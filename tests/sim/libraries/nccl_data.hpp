#pragma once

#include <cstddef>
#include <span>

/// What collectives do to data. The numbers of the enumerators are nccl.h's, which toolkits lack.
namespace sim {

enum class DataType {
  int8,
  uint8,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  float32,
  float64,
  bfloat16,
  float8_e4m3,
  float8_e5m2
};
enum class ReduceOp { sum, product, max, min, average };

size_t size_of(DataType type);

/// One rank's call.
struct Collective {
  enum class Kind { all_reduce, reduce, reduce_scatter, broadcast, all_gather, all_to_all } kind;
  const void* input = nullptr;
  void* output = nullptr;
  size_t count = 0;
  DataType type = DataType::int8;
  ReduceOp op = ReduceOp::sum;
  int root = 0;

  [[nodiscard]] const char* kernel_name() const;
  [[nodiscard]] size_t bytes() const { return count * size_of(type); }
  /// The part of the input that the other ranks get, which is empty if no data is moved.
  [[nodiscard]] std::span<const std::byte> contribution(int rank, int ranks) const;
  /// Writes the output, from every rank's contribution.
  void finish(int rank, std::span<const std::byte* const> contributions) const;
};

}  // namespace sim
