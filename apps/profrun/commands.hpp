#pragma once

#include "arguments.hpp"

/// Each command gives profrun's exit status. What it throws is printed, and gives exit_usage.
namespace profrun::app {

inline constexpr int exit_usage = 2;

int run_command(const Words& words);
int report_command(const Words& words);
int compare_command(const Words& words);
int ctl_command(const Words& words);
int doctor_command(const Words& words);

}  // namespace profrun::app
