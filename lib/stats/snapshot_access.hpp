#pragma once

namespace profrun::stats {

/// A class with private members befriends this, so that snapshot/codec.cpp can write and read them.
template <typename Type>
struct SnapshotAccess;

}  // namespace profrun::stats
