#pragma once

#include "launch/control/job_contact.hpp"

/// `profrun ctl`, for a job of any size. Each function gives the text to print.
namespace profrun::launch {

std::string job_status(JobContact& job);
std::string job_stacks(JobContact& job);
/// Opens or closes a window. With several launchers, its step lies so far ahead that all hear in
/// time.
std::string order_window(JobContact& job, Request::Action action, WindowRequest window);

}  // namespace profrun::launch
