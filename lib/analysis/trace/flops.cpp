#include "analysis/trace/flops.hpp"

#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include <nlohmann/json.hpp>

namespace profrun::analysis {
namespace {

using Json = nlohmann::json;
using Shape = std::vector<double>;

/// The operator's input at `position`. Empty unless that is a list of numbers.
Shape input(const Json& inputs, size_t position) {
  Shape shape;
  if (!inputs.is_array() || position >= inputs.size() || !inputs[position].is_array()) return shape;
  for (const Json& size : inputs[position]) {
    if (!size.is_number()) return {};
    shape.push_back(size.get<double>());
  }
  return shape;
}

double elements(const Shape& shape) {
  return shape.empty() ? 0 : std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
}

double matrix_product(const Shape& left, const Shape& right) {
  return right.empty() ? 0 : 2 * elements(left) * right.back();
}

double convolution(const Json& shapes, const Json& scalars) {
  const Shape image = input(shapes, 0);
  const Shape weight = input(shapes, 1);
  const Shape stride = input(scalars, 3);
  const Shape padding = input(scalars, 4);
  const Shape dilation = input(scalars, 5);
  if (image.size() != 4 || weight.size() != 4) return 0;
  if (stride.empty() || padding.empty() || dilation.empty()) return 0;
  double outputs = image[0];
  for (size_t axis = 0; axis < 2; ++axis) {
    const auto along = [&](const Shape& pair) { return axis == 0 ? pair.front() : pair.back(); };
    if (along(stride) < 1) return 0;
    const double kernel_extent = along(dilation) * (weight[2 + axis] - 1) + 1;
    outputs *=
        std::floor((image[2 + axis] + 2 * along(padding) - kernel_extent) / along(stride)) + 1;
  }
  return 2 * outputs * elements(weight);
}

}  // namespace

double estimate_flops(std::string_view op, std::string_view shapes, std::string_view scalars) {
  const auto parsed = [](std::string_view text) { return Json::parse(text, nullptr, false); };
  if (op == "aten::mm" || op == "aten::bmm" || op == "aten::addmm" || op == "aten::baddbmm") {
    const size_t first = op.find("add") != std::string_view::npos ? 1 : 0;
    const Json inputs = parsed(shapes);
    return matrix_product(input(inputs, first), input(inputs, first + 1));
  }
  if (op == "aten::add" || op == "aten::mul") return elements(input(parsed(shapes), 0));
  if (op == "aten::conv2d") return convolution(parsed(shapes), parsed(scalars));
  return 0;
}

}  // namespace profrun::analysis
