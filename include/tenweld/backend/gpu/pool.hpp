// The library's memory on one GPU, and when each block may be used again.
//
// A tensor may die after its stream, and CUDA cannot be asked whether a stream still exists. So a block that dies only
// joins a queue for each stream that used it. It is freed once each has been *visited*: named by a later op, and so
// known to exist. Blocks that wait for streams that never come back are freed after a wait for the whole GPU.
//
// A graph holds each block that its capture used. One that was both made and dropped in a capture serves it again.
#pragma once

#include "tenweld/backend/gpu/device_heap.hpp"
#include "tenweld/backend/gpu/streams.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/base/new_shared.hpp"
#include "tenweld/layout/shape.hpp"

#if TENWELD_HAS_CUDA

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace tenweld::inline v1::detail {

/// Streams are never null here. Members that take one need the pool's GPU to be current, and throw device_error.
class device_pool {
  struct stream_queue;

 public:
  class block {
   public:
    [[nodiscard]] void* data() const { return data_; }

   private:
    friend device_pool;

    void* data_ = nullptr;
    std::size_t bytes_ = 0;
    std::vector<std::shared_ptr<stream_queue>> users_;  // the first allocated it
    std::uint64_t made_in_ = 0;                         // the id of a capture
    std::uint64_t last_lent_to_ = 0;                    // likewise
    int graphs_ = 0;
    bool is_dead_ = false;
    bool follows_others_ = false;  // so it is freed on the collector
    int queues_ = 0;
    std::uint64_t queued_at_ = 0;
  };

  /// Never destroyed, since tensors may outlive any static. A failure is not remembered.
  static device_pool& of(int ordinal) {
    if (device_pool* pool = find(ordinal)) return *pool;
    static std::mutex making;
    const std::lock_guard guard(making);
    const outside_capture allowed;
    if (find(ordinal) == nullptr) newest = new device_pool(ordinal, newest);
    return *find(ordinal);
  }

  /// Whether any GPU's pool has a block there.
  static bool owns(const void* address) {
    return with_block_at(address, [](device_pool& /*pool*/, block& /*found*/) {});
  }

  /// Whether a graph may still use the block at `address`.
  static bool is_lent(const void* address) {
    bool lent = false;
    with_block_at(address, [&](device_pool& /*pool*/, const block& found) { lent = found.graphs_ != 0; });
    return lent;
  }

  /// Memory for work queued on `stream` from now on. In a capture it is no node of the graph, so replays all find it
  /// at one address; with `exclusive`, nothing earlier in the graph writes it. Throws out_of_memory.
  [[gnu::noinline]] block& allocate(std::size_t bytes, cudaStream_t stream, bool exclusive) {
    constexpr const char* op = "allocate";
    const outside_capture allowed;
    const capture current = capture_of(op, stream);
    const std::shared_ptr<stream_queue> home = visit(op, stream, current);
    if (current.id != 0) {
      bytes = size_class(bytes);
      if (block* spare = exclusive ? nullptr : take_spare(bytes, home, current)) return *spare;
    }
    void* const data = current.under_way ? allocate_now(bytes) : allocate_or_trim(bytes, stream);
    const std::lock_guard guard(lock_);
    block& made = blocks_[data];
    made.data_ = data;
    made.bytes_ = bytes;
    made.users_.push_back(home);
    made.made_in_ = current.id;
    if (current.id != 0) lend(made, current.id);
    return made;
  }

  /// Promises that the block is not reused before `stream` is done with it.
  [[gnu::noinline]] void share(block& shared, cudaStream_t stream) {
    const outside_capture allowed;
    const capture current = capture_of("on", stream);
    const std::shared_ptr<stream_queue> guest = visit("on", stream, current);
    const std::lock_guard guard(lock_);
    if (current.id != 0) lend(shared, current.id);
    add_user(shared, stream == cudaStreamPerThread ? legacy_ : guest);  // any thread's stream may come to use it
  }

  /// Has the graph that `stream` is being captured into hold the block at `address`, on whichever GPU.
  [[gnu::cold]] void lend_to_capture(const char* op, const void* address, cudaStream_t stream, const capture& current) {
    const outside_capture allowed;
    visit(op, stream, current);
    with_block_at(address, [&](device_pool& pool, block& used) {
      pool.open_loan(op, current);
      pool.lend(used, current.id);
    });
  }

  /// Calls nothing on a stream that may have been destroyed, and stays quiet: what fails is tried again later.
  [[gnu::noinline]] void release(block& dead) {
    const device_scope scope(gpu{ordinal_});
    const std::lock_guard guard(lock_);
    dead.is_dead_ = true;
    if (dead.graphs_ == 1 && dead.made_in_ != 0 && dead.users_.size() == 1) {
      if (const auto loan = loans_.find(dead.made_in_); loan != loans_.end())
        loan->second.spare.emplace(dead.bytes_, &dead);
    }
    if (dead.graphs_ != 0) return;
    const std::shared_ptr<stream_queue> home = dead.users_.front();
    enqueue(dead);
    if (scope.status() != cudaSuccess) return;
    if (home->handle == cudaStreamPerThread && home->thread == thread_serial()) drain_quietly(*home);
    drain_quietly(*legacy_);
  }

  /// Frees what waits only for the device's stream, which is not being captured.
  static void collect(const char* op, const gpu& device) {
    device_pool* const pool = device.stream != cudaStreamLegacy ? find(device.ordinal) : nullptr;
    if (pool == nullptr) return;
    const outside_capture allowed;
    pool->visit(op, device.stream, {});
  }

  /// Waits for `stream`, and for the whole GPU if dead blocks wait for others. Hands unused memory back to the driver.
  [[gnu::cold]] void trim(cudaStream_t stream) {
    const outside_capture allowed;
    visit("trim", stream, {});
    reclaim_all();
    check("trim", "cudaStreamSynchronize", cudaStreamSynchronize(stream));
    heap_.trim();
  }

 private:
  struct stream_queue {
    cudaStream_t handle;
    std::uint64_t thread = thread_serial();
    std::uint64_t id = 0;             ///< 0 if it has been seen only in captures
    std::uint64_t last_capture = 0;   ///< the id of the latest that it was seen in
    std::uint64_t captured_from = 0;  ///< the clock when it was first seen in that
    bool is_destroyed = false;
    std::vector<block*> dead{};
  };

  /// What a graph holds.
  struct loan {
    lifeline graph;
    std::vector<block*> blocks;
    std::multimap<std::size_t, block*> spare;  ///< by size
  };

  [[gnu::cold]] device_pool(int ordinal, device_pool* older) : ordinal_(ordinal), older_(older), heap_(ordinal) {}

  static device_pool* find(int ordinal) {
    device_pool* pool = newest;
    while (pool != nullptr && pool->ordinal_ != ordinal) pool = pool->older_;
    return pool;
  }

  /// Calls `use(pool, block)` under the pool's lock. False if no pool has a block at `address`.
  template <class Use>
  static bool with_block_at(const void* address, const Use& use) {
    for (device_pool* pool = newest; pool != nullptr; pool = pool->older_) {
      const std::lock_guard guard(pool->lock_);
      if (block* found = pool->block_at(address)) {
        use(*pool, *found);
        return true;
      }
    }
    return false;
  }

  /// Four sizes to each doubling, so that a loop over growing sizes reuses its blocks.
  static std::size_t size_class(std::size_t bytes) {
    const std::size_t step = std::size_t{1} << greater(61 - __builtin_clzll(bytes), 8);
    return divide_up(bytes, step) * step;
  }

  /// What a block counts for while it waits. Small ones must not pile up either.
  static std::size_t weight_of(const block& dead) { return greater(dead.bytes_, gpu_tuning::least_stranded_bytes); }

  /// Learns that `stream` exists, and frees what that allows.
  std::shared_ptr<stream_queue> visit(const char* op, cudaStream_t stream, const capture& current) {
    const std::uint64_t id = current.under_way ? 0 : id_of(op, stream);
    bool is_crowded = false;
    std::shared_ptr<stream_queue> queue;
    {
      const std::lock_guard guard(lock_);
      bool is_new = false;
      queue = queue_of(stream, id, is_new);
      end_loans();
      if (current.id != 0) {
        open_loan(op, current);
        if (std::exchange(queue->last_capture, current.id) != current.id) {
          queue->captured_from = clock_;
          is_new = true;  // its queue cannot move until the capture ends
        }
        lend_what_died_in_capture(*queue);
      } else if (!current.under_way) {
        check(op, "freeing memory", drain(*queue));
      }
      // With a fixed set of streams the queues stay short, so only a new one is a sign that others have gone.
      is_crowded = is_new && stranded_bytes_ > gpu_tuning::most_stranded_bytes;
    }
    if (is_crowded) reclaim_all();
    return queue;
  }

  std::shared_ptr<stream_queue> queue_of(cudaStream_t stream, std::uint64_t id, bool& is_new) {
    if (stream == cudaStreamLegacy) return legacy_;
    thread_local const char this_thread = 0;
    const void* const key = stream == cudaStreamPerThread ? static_cast<const void*>(&this_thread) : stream;
    if (queues_.size() > gpu_tuning::most_known_streams) {
      std::erase_if(queues_, [](const auto& known) { return known.second.use_count() == 1; });
    }
    std::shared_ptr<stream_queue>& queue = queues_[key];
    const bool is_other_thread = queue && stream == cudaStreamPerThread && queue->thread != thread_serial();
    if (is_other_thread || (queue && id != 0 && queue->id != 0 && queue->id != id)) {
      queue->is_destroyed = true;
      for (block* dead : std::exchange(queue->dead, {})) destroyed_->dead.push_back(dead);
      queue = nullptr;
    }
    is_new = !queue;
    if (is_new) queue = new_shared<stream_queue>(stream_queue{stream});
    if (id != 0) queue->id = id;
    return queue;
  }

  /// Also folds all destroyed streams into one, or a long-lived block would list them for ever.
  static void add_user(block& shared, const std::shared_ptr<stream_queue>& user) {
    bool outlived_some = false;
    bool is_known = false;
    for (std::size_t i = shared.users_.size(); i-- > 0;) {
      is_known = is_known || shared.users_[i] == user;
      if (shared.users_[i]->is_destroyed && std::exchange(outlived_some, true)) {
        shared.users_.erase(shared.users_.begin() + static_cast<std::ptrdiff_t>(i));
      }
    }
    if (!is_known) shared.users_.push_back(user);
  }

  void enqueue(block& dead) {
    dead.follows_others_ = dead.users_.size() > 1;
    dead.queued_at_ = ++clock_;
    stranded_bytes_ += weight_of(dead);
    for (const std::shared_ptr<stream_queue>& user : dead.users_) {
      const bool is_out_of_reach = user->handle == cudaStreamPerThread && user->thread != thread_serial();
      (is_out_of_reach ? legacy_ : user->is_destroyed ? destroyed_ : user)->dead.push_back(&dead);
      ++dead.queues_;
    }
  }

  /// Takes a block off one queue, and frees it on `stream` if that was the last. A failure changes nothing.
  cudaError_t dequeue(block& dead, cudaStream_t stream) {
    if (dead.queues_ > 1 || dead.graphs_ != 0) {
      if (--dead.queues_ == 0) stranded_bytes_ -= weight_of(dead);
      return cudaSuccess;
    }
    if (const cudaError_t status = heap_.deallocate(dead.data_, stream); status != cudaSuccess) return status;
    stranded_bytes_ -= weight_of(dead);
    const void* const key = dead.data_;
    blocks_.erase(key);
    return cudaSuccess;
  }

  /// The queue's stream exists, and is not being captured.
  cudaError_t drain(stream_queue& queue) {
    bool is_linked = false;
    for (; !queue.dead.empty(); queue.dead.pop_back()) {
      block& dead = *queue.dead.back();
      cudaError_t status = cudaSuccess;
      if (dead.follows_others_ && !std::exchange(is_linked, true)) {
        status = open(collector_);
        if (status == cudaSuccess) status = link_streams({ordinal_, collector_}, {ordinal_, queue.handle});
      }
      if (status == cudaSuccess) status = dequeue(dead, dead.follows_others_ ? collector_ : queue.handle);
      if (status != cudaSuccess) return status;
    }
    return cudaSuccess;
  }

  /// For the default streams, which cannot be destroyed.
  void drain_quietly(stream_queue& queue) {
    if (queue.dead.empty()) return;
    const outside_capture allowed;
    capture current;
    if (find_capture(queue.handle, current) == cudaSuccess && !current.under_way) static_cast<void>(drain(queue));
  }

  /// Waits for the whole GPU, if any block waits for a stream, and frees all that did.
  [[gnu::cold, gnu::noinline]] void reclaim_all() {
    std::uint64_t began = 0;
    cudaStream_t collector = nullptr;
    {
      const std::lock_guard guard(lock_);
      end_loans();
      if (stranded_bytes_ != 0) {
        began = clock_;
        check("trim", "cudaStreamCreate", open(collector_));
      }
      collector = collector_;
    }
    if (began != 0) {
      check("trim", "waiting for the GPU", await_all_streams());
      const std::lock_guard guard(lock_);
      cudaError_t status = cudaSuccess;
      const auto reclaim = [&](stream_queue& queue) {
        std::erase_if(queue.dead, [&](block* dead) {
          return status == cudaSuccess && dead->queued_at_ <= began &&
                 (status = dequeue(*dead, collector)) == cudaSuccess;
        });
      };
      reclaim(*legacy_);
      reclaim(*destroyed_);
      for (const auto& known : queues_) reclaim(*known.second);
      check("trim", "freeing memory", status);
    }
    if (collector != nullptr) check("trim", "cudaStreamSynchronize", cudaStreamSynchronize(collector));
  }

  /// Waits only to retry before it throws out_of_memory.
  void* allocate_or_trim(std::size_t bytes, cudaStream_t stream) {
    if (void* data = heap_.allocate(bytes, stream)) return data;
    trim(stream);
    if (void* data = heap_.allocate(bytes, stream)) return data;
    std::size_t held = 0;
    const std::lock_guard guard(lock_);
    for (const auto& each : blocks_) held += each.second.bytes_;
    fail<out_of_memory>("allocate", "gpu ", ordinal_, " has no room for ", bytes, " bytes, and tensors hold ", held,
                        "; free some or work in pieces");
  }

  /// Memory that is ready for any stream.
  [[gnu::cold]] void* allocate_now(std::size_t bytes) {
    const std::lock_guard guard(idle_lock_);
    check("allocate", "cudaStreamCreate", open(idle_));
    void* data = allocate_or_trim(bytes, idle_);
    const cudaError_t status = cudaStreamSynchronize(idle_);
    if (status != cudaSuccess) static_cast<void>(heap_.deallocate(data, idle_));
    check("allocate", "cudaStreamSynchronize", status);
    return data;
  }

  static cudaError_t open(cudaStream_t& own) {
    return own != nullptr ? cudaSuccess : handled(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking));
  }

  block* block_at(const void* address) {
    auto found = blocks_.upper_bound(address);
    if (found == blocks_.begin()) return nullptr;
    block& below = (--found)->second;
    const auto offset = reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(below.data_);
    return offset < below.bytes_ && !below.is_dead_ ? &below : nullptr;
  }

  [[gnu::cold]] void open_loan(const char* op, const capture& current) {
    if (loans_.contains(current.id)) return;
    loan fresh;
    check(op, "lending memory to the graph", keep_with_graph(current.graph, fresh.graph.share()));
    loans_.emplace(current.id, std::move(fresh));
  }

  void lend(block& used, std::uint64_t capture_id) {
    if (std::exchange(used.last_lent_to_, capture_id) == capture_id) return;
    loans_[capture_id].blocks.push_back(&used);
    ++used.graphs_;
  }

  /// The caller's own kernels may have used these in the capture.
  [[gnu::cold]] void lend_what_died_in_capture(const stream_queue& queue) {
    for (block* dead : queue.dead) {
      if (dead->queued_at_ > queue.captured_from) lend(*dead, queue.last_capture);
    }
  }

  [[gnu::cold]] block* take_spare(std::size_t bytes, const std::shared_ptr<stream_queue>& home,
                                  const capture& current) {
    const std::lock_guard guard(lock_);
    auto& spare = loans_[current.id].spare;
    for (auto fit = spare.lower_bound(bytes); fit != spare.end() && fit->first / 2 <= bytes; ++fit) {
      block* const taken = fit->second;
      if (!(taken->users_.front() == home)) continue;
      spare.erase(fit);
      taken->is_dead_ = false;
      return taken;
    }
    return nullptr;
  }

  void end_loans() {
    if (loans_.empty()) return;
    std::erase_if(loans_, [this](const auto& each) {
      if (!each.second.graph.has_ended()) return false;
      for (block* lent : each.second.blocks) {
        if (--lent->graphs_ == 0 && lent->is_dead_ && lent->queues_ == 0) enqueue(*lent);
      }
      return true;
    });
  }

  static inline std::atomic<device_pool*> newest = nullptr;

  int ordinal_;
  device_pool* older_;
  device_heap heap_;

  std::mutex idle_lock_;
  cudaStream_t idle_ = nullptr;  // allocates during captures

  std::mutex lock_;                   // of all below
  cudaStream_t collector_ = nullptr;  // follows the streams of a block that has several, so that none waits for another
  std::map<const void*, block> blocks_;
  std::map<const void*, std::shared_ptr<stream_queue>> queues_;
  std::shared_ptr<stream_queue> legacy_ = new_shared<stream_queue>(stream_queue{cudaStreamLegacy});
  std::shared_ptr<stream_queue> destroyed_ = new_shared<stream_queue>(stream_queue{nullptr});
  std::map<std::uint64_t, loan> loans_;  // by the id of the capture
  std::size_t stranded_bytes_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace tenweld::inline v1::detail

#endif
