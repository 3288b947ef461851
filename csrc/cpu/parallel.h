// The one parallel loop. Its body must not throw, so callers allocate before it.
#pragma once

#ifdef _OPENMP
#include <omp.h>
#else
#include <atomic>

#include "crew.h"
#endif

#include "layout.h"

namespace segacil::cpu {

#ifdef _OPENMP
constexpr bool kOpenMp = true;  // whose threads are torch's own
#else
constexpr bool kOpenMp = false;
#endif

// Calls body(task, thread) for each task in [0, tasks), handing tasks out in order.
template <class Body>
void parallel_for(Index tasks, int threads, const Body& body) {
#ifdef _OPENMP
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (tasks > 1)
  for (Index task = 0; task < tasks; ++task) body(task, omp_get_thread_num());
#else
  std::atomic<Index> next{0};
  Crew::run(tasks > 1 ? threads : 1, [&](int thread) {
    for (Index task; (task = next++) < tasks;) body(task, thread);
  });
#endif
}

}  // namespace segacil::cpu
