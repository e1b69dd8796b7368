#include "store/kept_scratch.hpp"

#include <algorithm>

#include "store/journal.hpp"
#include "sys/files.hpp"

namespace profrun::store {
namespace {

namespace fs = std::filesystem;

/// Marks a kept scratch directory, and holds the name of its journal. It is a symbolic link, since
/// a full disk still has room for one.
fs::path marker(const protocol::Scratch& scratch) { return scratch.root / "kept"; }

/// Whether the journal or its recovered part is whole, so that the spools are no longer needed.
bool is_saved_whole(const fs::path& journal) {
  const fs::path recovered = Directory::recovered_journal(journal);
  JournalReader reader(fs::exists(recovered) ? recovered : journal);
  for (Record record; reader.next(record);) {
  }
  return reader.is_whole();
}

}  // namespace

bool has_unsaved_traces(const protocol::Scratch& scratch,
                        const std::vector<std::string>& window_ids) {
  return std::ranges::any_of(
      window_ids, [&](const std::string& id) { return fs::exists(scratch.agent_trace(id)); });
}

void keep_scratch(const Claim& claim, const protocol::Scratch& scratch) {
  std::error_code ignored;
  fs::create_symlink(claim.journal_path.filename(), marker(scratch), ignored);
}

bool is_kept(const protocol::Scratch& scratch) {
  std::error_code ignored;
  return fs::is_symlink(marker(scratch), ignored);
}

void recover_kept_scratch(const Directory& directory, const std::vector<std::string>& window_ids) {
  for (const fs::path& journal : directory.journals()) {
    const fs::path recovered = Directory::recovered_journal(journal);
    std::optional<Header> header = read_header(journal);
    if (!header && fs::exists(recovered)) header = read_header(recovered);
    if (!header) continue;
    const protocol::Scratch scratch{header->scratch};
    if (!is_kept(scratch) || fs::read_symlink(marker(scratch)) != journal.filename()) continue;
    if (fs::is_symlink(recovered) && fs::read_symlink(recovered).parent_path() == scratch.root) {
      sys::replace_file(recovered, [&](const fs::path& draft) {
        fs::copy_file(recovered, draft, fs::copy_options::overwrite_existing);
      });
    }
    if (is_saved_whole(journal) && !has_unsaved_traces(scratch, window_ids))
      fs::remove_all(scratch.root);
  }
}

}  // namespace profrun::store
