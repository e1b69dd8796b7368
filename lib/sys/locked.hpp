#pragma once

#include <mutex>

namespace profrun::sys {

/// A value that threads share. `locked->method()` holds the lock for the whole expression.
template <typename Value>
class Locked {
 public:
  struct Access {
    std::unique_lock<std::recursive_mutex> lock;
    Value& value;
    Value* operator->() const { return &value; }
  };

  Access lock() { return {std::unique_lock(mutex_), value_}; }
  Access operator->() { return lock(); }
  Value copy() { return lock().value; }

 private:
  std::recursive_mutex mutex_;
  Value value_;
};

}  // namespace profrun::sys
