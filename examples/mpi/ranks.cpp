// Shards a batch over MPI ranks, and assembles a global `where` and a summed weight gradient. Rank 0 then does the
// whole batch alone, and fails unless the results are equal. Run it with `examples/run mpi [RANKS]`.
//
// Ranks on a machine with GPUs take them in turn. Several GPUs are untested.
#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <numeric>
#include <thread>
#include <vector>

#include "mpi/shard.hpp"

namespace {

namespace tw = tenweld;

struct place {
  int rank = 0;
  int ranks = 0;

  explicit place(MPI_Comm group) {
    MPI_Comm_rank(group, &rank);
    MPI_Comm_size(group, &ranks);
  }
};

place place_on_this_machine() {
  MPI_Comm neighbours = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &neighbours);
  const place local(neighbours);
  MPI_Comm_free(&neighbours);
  return local;
}

sharded::results compute_on_own_device(const sharded::work& share, const place& local) {
#if TENWELD_HAS_CUDA
  if (tw::gpu_count() > 0) return sharded::compute(share, tw::gpu{.ordinal = local.rank % tw::gpu_count()});
#endif
  const int cores = static_cast<int>(std::thread::hardware_concurrency());
  return sharded::compute(share, tw::cpu{.threads = std::max(1, cores / local.ranks)});
}

/// Shards follow each other in the batch, so their rows in the order of the ranks are in row-major order.
tw::tensor<std::int64_t, 2> concatenate_all(const tw::tensor<std::int64_t, 2>& own, int ranks) {
  const int own_size = static_cast<int>(own.size());
  std::vector<int> sizes(static_cast<std::size_t>(ranks));
  MPI_Allgather(&own_size, 1, MPI_INT, sizes.data(), 1, MPI_INT, MPI_COMM_WORLD);
  std::vector<int> starts(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), 0);
  const std::int64_t columns = own.shape()[1];
  auto all = tw::empty<std::int64_t>({(starts.back() + sizes.back()) / columns, columns});
  MPI_Allgatherv(own.data(), own_size, MPI_INT64_T, all.data(), sizes.data(), starts.data(), MPI_INT64_T,
                 MPI_COMM_WORLD);
  return all;
}

template <class Tensor>
bool equal(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && std::equal(a.data(), a.data() + a.size(), b.data());
}

bool run() {
  const place world(MPI_COMM_WORLD);
  const sharded::work share = sharded::describe(world.rank, world.ranks);
  const place local = place_on_this_machine();
  sharded::results own = compute_on_own_device(share, local);

  const auto clipped = concatenate_all(own.clipped, world.ranks);
  auto& gradient = own.weight_gradient;
  MPI_Allreduce(MPI_IN_PLACE, gradient.data(), static_cast<int>(gradient.size()), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  if (world.rank != 0) return true;

  const sharded::results alone = compute_on_own_device(sharded::describe(0, 1), local);
  const bool agree = equal(clipped, alone.clipped) && equal(gradient, alone.weight_gradient);
  std::printf("%d ranks clipped %lld values; their places and the weight gradient %s those of one rank\n", world.ranks,
              static_cast<long long>(clipped.shape()[0]), agree ? "equal" : "differ from");
  return agree;
}

}  // namespace

int main(int argc, char** argv) try {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);  // tenweld's workers make no MPI calls
  const bool agree = run();
  MPI_Finalize();
  return agree ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "mpi: %s\n", failure.what());
  return MPI_Abort(MPI_COMM_WORLD, 1);  // or the other ranks would wait for ever
}
