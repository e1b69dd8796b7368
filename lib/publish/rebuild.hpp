#pragma once

#include <memory>

#include "publish/assessed_run.hpp"

namespace profrun::publish {

/// For `profrun report`: reads a run, and writes its reports again where that loses nothing.
/// `given` is the path or the URL by which the user named the directory.
std::unique_ptr<AssessedRun> rebuild_reports(const store::Directory& directory,
                                             const std::string& given);

}  // namespace profrun::publish
