#include "sys/worker.hpp"

#include <pthread.h>

#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <thread>

namespace profrun::sys {

struct Worker::Queue {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> jobs;
  std::chrono::milliseconds longest_idle{};
  size_t posted = 0;
  size_t done = 0;
  bool started = false;
  bool closed = false;

  void serve() {
    std::unique_lock lock(mutex);
    for (;;) {
      changed.wait_for(lock, longest_idle, [&] { return closed || !jobs.empty(); });
      if (jobs.empty()) {
        started = false;
        return;
      }
      auto job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      job();
      job = nullptr;
      lock.lock();
      ++done;
      changed.notify_all();
    }
  }
};

namespace {

/// A new thread inherits the signal mask, so blocking around its start leaves no gap.
class AllSignalsBlocked {
 public:
  AllSignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~AllSignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

Worker::Worker(std::chrono::milliseconds longest_idle) : queue_(std::make_shared<Queue>()) {
  queue_->longest_idle = longest_idle;
}

Worker::~Worker() {
  const std::lock_guard lock(queue_->mutex);
  queue_->closed = true;
  queue_->changed.notify_all();
}

void Worker::post(std::function<void()> job) {
  const std::lock_guard lock(queue_->mutex);
  if (!queue_->started) {
    const AllSignalsBlocked blocked;
    std::thread thread([queue = queue_] { queue->serve(); });
    // profrun/_core/own_threads.py knows our threads by this name.
    ::pthread_setname_np(thread.native_handle(), "profrun-worker");
    thread.detach();
    queue_->started = true;
  }
  queue_->jobs.push_back(std::move(job));
  ++queue_->posted;
  queue_->changed.notify_all();
}

bool Worker::drain(std::chrono::milliseconds patience) {
  std::unique_lock lock(queue_->mutex);
  while (queue_->done < queue_->posted) {
    const size_t before = queue_->done;
    if (!queue_->changed.wait_for(lock, patience, [&] { return queue_->done != before; })) {
      return false;
    }
  }
  return true;
}

}  // namespace profrun::sys
