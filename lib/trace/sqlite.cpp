#include "trace/sqlite.hpp"

#include <sqlite3.h>

#include <stdexcept>

#include "sys/library.hpp"

namespace profrun::trace {
namespace {

struct Functions {
  Functions() {
    const auto library = sys::Library::load("libsqlite3.so.0");
    if (!library)
      throw std::runtime_error(
          "reading it needs SQLite's library: install libsqlite3-0, or sqlite-libs");
    library->require("sqlite3_open_v2", open);
    library->require("sqlite3_close", close);
    library->require("sqlite3_limit", limit);
    library->require("sqlite3_errmsg", error);
    library->require("sqlite3_prepare_v2", prepare);
    library->require("sqlite3_step", step);
    library->require("sqlite3_finalize", finalize);
    library->require("sqlite3_column_type", type);
    library->require("sqlite3_column_int64", integer);
    library->require("sqlite3_column_text", text);
  }

  decltype(&sqlite3_open_v2) open = nullptr;
  decltype(&sqlite3_close) close = nullptr;
  decltype(&sqlite3_limit) limit = nullptr;
  decltype(&sqlite3_errmsg) error = nullptr;
  decltype(&sqlite3_prepare_v2) prepare = nullptr;
  decltype(&sqlite3_step) step = nullptr;
  decltype(&sqlite3_finalize) finalize = nullptr;
  decltype(&sqlite3_column_type) type = nullptr;
  decltype(&sqlite3_column_int64) integer = nullptr;
  decltype(&sqlite3_column_text) text = nullptr;
};

const Functions& sqlite() {
  static const Functions functions;
  return functions;
}

}  // namespace

bool Database::Row::is_null(int column) const {
  return sqlite().type(statement_, column) == SQLITE_NULL;
}

int64_t Database::Row::integer(int column) const { return sqlite().integer(statement_, column); }

std::string_view Database::Row::text(int column) const {
  const unsigned char* text = sqlite().text(statement_, column);
  return text != nullptr ? reinterpret_cast<const char*>(text) : "";
}

Database::Database(const std::filesystem::path& path) : connection_(nullptr, sqlite().close) {
  sqlite3* opened = nullptr;
  // Absolute, since SQLite may take a name that begins with "file:" for a URI.
  const int result = sqlite().open(std::filesystem::absolute(path).c_str(), &opened,
                                   SQLITE_OPEN_READONLY, nullptr);
  connection_.reset(opened);
  if (result != SQLITE_OK) fail();
  sqlite().limit(opened, SQLITE_LIMIT_LENGTH, 16 << 20);
}

void Database::fail() const {
  throw std::runtime_error(std::string("SQLite cannot read it: ") +
                           sqlite().error(connection_.get()));
}

bool Database::has_table(const std::string& name) const {
  bool found = false;
  for_each("SELECT name FROM sqlite_master WHERE type = 'table'",
           [&](const Row& row) { found = found || row.text(0) == name; });
  return found;
}

std::set<std::string> Database::columns_of(const std::string& table) const {
  std::set<std::string> names;
  for_each("PRAGMA table_info(" + table + ")", [&](const Row& row) { names.emplace(row.text(1)); });
  return names;
}

void Database::for_each(const std::string& query,
                        const std::function<void(const Row&)>& take) const {
  sqlite3_stmt* prepared = nullptr;
  if (sqlite().prepare(connection_.get(), query.c_str(), -1, &prepared, nullptr) != SQLITE_OK)
    fail();
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement(prepared,
                                                                        sqlite().finalize);
  for (int result = sqlite().step(prepared); result != SQLITE_DONE;
       result = sqlite().step(prepared)) {
    if (result != SQLITE_ROW) fail();
    take(Row(prepared));
  }
}

}  // namespace profrun::trace
