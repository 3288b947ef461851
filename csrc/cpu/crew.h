// Threads from the standard library, for macOS and Windows. There, torch has an OpenMP of its own
// that a compiler does not link to, and a second one in the process would abort it.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace segacil::cpu {

class Crew {
 public:
  using Job = std::function<void(int thread)>;

  // Calls job(0) here, and job(n) on each other thread that wakes before that call has returned.
  static void run(int threads, const Job& job) {
    // Each caller borrows a crew. None is ever freed: an exit need not wait for their threads.
    static auto& lending = *new std::mutex;
    static auto& idle = *new std::vector<Crew*>;
    std::unique_lock lock(lending);
    if (idle.empty()) idle.push_back(new Crew);
    Crew* crew = idle.back();
    idle.pop_back();
    lock.unlock();
    crew->lead(threads - 1, job);
    lock.lock();
    idle.push_back(crew);
  }

 private:
  void lead(int helpers, const Job& job) {
    std::unique_lock lock(mutex_);
    for (; hired_ < helpers; ++hired_) std::thread([this] { help(); }).detach();
    job_ = &job;
    seats_ = helpers;
    lock.unlock();
    offered_.notify_all();
    job(0);
    lock.lock();
    seats_ = 0;
    finished_.wait(lock, [this] { return busy_ == 0; });
  }

  void help() {
    for (std::unique_lock lock(mutex_);;) {
      offered_.wait(lock, [this] { return seats_ > 0; });
      const int thread = seats_--;
      ++busy_;
      lock.unlock();
      (*job_)(thread);
      lock.lock();
      if (--busy_ == 0) finished_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable offered_, finished_;
  const Job* job_ = nullptr;
  int hired_ = 0, seats_ = 0, busy_ = 0;
};

}  // namespace segacil::cpu
