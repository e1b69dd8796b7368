#pragma once

#include <filesystem>

#include "protocol/scratch.hpp"
#include "store/record.hpp"
#include "store/secrets.hpp"

/// A spool is a node-local file with one source's bytes, each at its offset in the stream. Bytes go
/// there before the launcher looks at them, and become a hole once they are in the journal.
namespace profrun::store {

std::filesystem::path spool_path(const protocol::Scratch& scratch, SourceId source);

/// Gives all that the spools still hold, source by source, without times.
void read_spools(const protocol::Scratch& scratch, const Secrets& secrets, const RecordSink& sink);

}  // namespace profrun::store
