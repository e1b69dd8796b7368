#pragma once

#include <optional>
#include <span>
#include <vector>

/// Finds where a series of step times changes.
namespace profrun::analysis::rules {

using Times = std::span<const double>;

/// A running median of five, which drops spikes and keeps edges where they are. Slow steps that are
/// too few to make a stretch are capped at the time of the other steps.
std::vector<double> smoothed(Times times);

/// The index that splits the times so as to explain most of their variance, if most steps after it
/// are slower than most before.
std::optional<size_t> rise_in(Times times, Times smooth);

/// The first index and the count of the consecutive times that exceed `limit` by most in all.
std::pair<size_t, size_t> worst_stretch(Times times, double limit);

}  // namespace profrun::analysis::rules
