#pragma once

#include "remote/bucket.hpp"

namespace profrun::remote {

/// Makes sure that the URL can be written, and moves an earlier run there to previous/. Throws
/// std::runtime_error with the cause, within a minute if the server does not answer.
Bucket prepare_bucket(const std::string& url, const store::Header& header);

}  // namespace profrun::remote
