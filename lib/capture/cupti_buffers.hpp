#pragma once

#include "capture/cupti_records.hpp"

/// Lends CUPTI its activity buffers, and keeps what comes back in bounded memory.
namespace profrun::capture::cupti_buffers {

/// Registers the callbacks, and begins to keep records.
void open(const Cupti& cupti);

/// Whether CUPTI still holds a buffer, and so may have records to come.
bool are_any_lent();

bool is_nearly_full();

/// All records since open(); `unusable` includes those over the cap. Later records are discarded.
Batch close();

}  // namespace profrun::capture::cupti_buffers
