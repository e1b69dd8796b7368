#pragma once

#include "stats/snapshot/snapshot.hpp"

/// The two parts of a snapshot as bytes, without any check of them.
namespace profrun::stats::codec {

std::string to_bytes(const SnapshotHead& head);
std::string to_bytes(const LauncherRun& launcher);
/// These two throw std::exception for bytes that end too early.
void from_bytes(std::string_view bytes, SnapshotHead& head);
void from_bytes(std::string_view bytes, LauncherRun& launcher);

}  // namespace profrun::stats::codec
