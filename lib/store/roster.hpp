#pragma once

#include "store/directory.hpp"

/// Notes on who has joined a job of several launchers, which spare each of them a look at all the
/// others' journals. They are only shortcuts, so nothing here throws. Hold the directory's lock.
namespace profrun::store {

/// A peer's journal, if launchers have yet to join and none has had this one's index.
std::optional<std::filesystem::path> peer_with_room(const Directory& directory,
                                                    const Header& header);

/// Writes the roster anew. It has `peers`, and peer_with_room() gives `own_journal` from now on.
void start_roster(const Directory& directory, const Header& header,
                  const std::filesystem::path& own_journal,
                  const std::vector<std::filesystem::path>& peers);
void add_to_roster(const Directory& directory, const Header& header);

bool has_live_launcher(const Directory& directory);

}  // namespace profrun::store
