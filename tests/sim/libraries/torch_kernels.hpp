#pragma once

#include <string_view>

#include "device/work.hpp"

namespace sim {

/// Gives a launch its duration and its effect, from the kernel's arguments.
using KernelModel = void (*)(Work& work, void** arguments);

/// Null for a kernel that only takes time, as nearly all do.
KernelModel model_of(std::string_view mangled_name);

}  // namespace sim
