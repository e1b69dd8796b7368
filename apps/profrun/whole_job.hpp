#pragma once

#include "launch/control/job_contact.hpp"

/// `profrun ctl` for a job of several launchers. Each function gives the text to print.
namespace profrun::app {

std::string whole_job_status(launch::JobContact& job);
std::string whole_job_stacks(launch::JobContact& job);
/// Opens or closes a window at one step, which lies so far ahead that all launchers hear in time.
std::string order_whole_job(launch::JobContact& job, launch::Request request);

/// From the latest snapshots, for a job of any size.
std::string findings_so_far(const launch::JobContact& job);

}  // namespace profrun::app
