// One small graph in a thread block, with a thread per node and the adjacency matrix in shared memory.
//
// The graph shrinks in place, with node ids local to it. Matching takes the parallel steps of matching.h,
// with a barrier where a large graph needs a launch.
#pragma once

#include "cc/graph/matching.h"
#include "cc/graph/node_set.h"

namespace tf_spline::graph {
inline namespace TFS_TARGET {

// Each array is indexed by node, and a thread writes only its own entries.
struct SharedGraph {
  NodeSet sources[kSmallGraphNodes];
  NodeSet scratch[kSmallGraphNodes];  // the neighbours in a matching, and the new sources in a merge
  uint32_t ranks[kSmallGraphNodes];
  int32_t degrees[kSmallGraphNodes], proposals[kSmallGraphNodes], leaders[kSmallGraphNodes];
  int32_t numbers[kSmallGraphNodes];  // after the merge
  int32_t cluster[kSmallGraphNodes];  // of each of the finest nodes
};

// All threads of the block must construct it, and call each of its first four methods.
template <typename T>
class SmallGraph {
 public:
  // `positions` is global memory with room for those of `finest`.
  __device__ SmallGraph(SharedGraph& shared, Positions<T> finest, const NodeSet* sources, T* positions)
      : shared_(shared), finest_(finest), positions_(positions), nodes_(finest.nodes) {
    if (!HasNode()) return;
    shared_.sources[node_] = sources[node_], shared_.cluster[node_] = node_;
    for (int64_t i = node_ * finest.axes; i < (node_ + 1) * finest.axes; ++i) positions[i] = finest.values[i];
  }

  // This is also the barrier that Match needs before it.
  __device__ bool HasEdges() const { return __syncthreads_or(HasNode() && Sources().Size() > 0); }

  __device__ void Match(uint32_t seed) {
    if (HasNode()) {
      NodeSet& neighbours = shared_.scratch[node_];
      neighbours = Sources();
      for (int other = 0; other < nodes_; ++other) {
        if (shared_.sources[other].Has(node_)) neighbours.Add(other);
      }
      shared_.degrees[node_] = neighbours.Size(), shared_.ranks[node_] = RankOf(node_, seed);
      shared_.leaders[node_] = kNone;
    }
    for (bool is_free = HasNode(); __syncthreads_or(is_free);) {
      if (is_free) shared_.proposals[node_] = Proposal(*this, node_);
      __syncthreads();
      if (is_free) {
        const int32_t leader = AgreedLeader(shared_.proposals, node_);
        shared_.leaders[node_] = leader;
        is_free = leader == kNone;
      }
    }
  }

  // In place of a matching. `leaders` is this graph's part, and holds node ids of the batch.
  __device__ void TakeLeaders(const int32_t* leaders, int32_t first_node) {
    if (HasNode()) shared_.leaders[node_] = leaders[node_] - first_node;
    __syncthreads();
  }

  __device__ void Merge() {
    if (HasNode()) shared_.numbers[node_] = LeadersBefore(shared_.leaders[node_]);
    const int clusters = __syncthreads_count(HasNode() && shared_.leaders[node_] == node_);
    if (node_ < clusters) JoinSources(shared_.scratch[node_]);
    if (node_ < finest_.nodes) shared_.cluster[node_] = shared_.numbers[Cluster()];
    __syncthreads();
    nodes_ = clusters;
    if (HasNode()) shared_.sources[node_] = shared_.scratch[node_], AveragePositions();
  }

  __device__ int Nodes() const { return nodes_; }

  // This thread's node.
  __device__ bool HasNode() const { return node_ < nodes_; }
  __device__ const NodeSet& Sources() const { return shared_.sources[node_]; }
  __device__ int32_t Cluster() const { return shared_.cluster[node_]; }

  // The Graph interface of matching.h.
  __device__ uint32_t Rank(int32_t node) const { return shared_.ranks[node]; }

  __device__ double Weight(int32_t a, int32_t b) const {
    const Positions<T> current{positions_, nodes_, finest_.axes};
    return EdgeWeight(current, a, b, shared_.degrees[a], shared_.degrees[b]);
  }

  template <typename Visit>
  __device__ void ForFreeNeighbours(int32_t node, Visit visit) const {
    shared_.scratch[node].ForEachNode([&](int32_t other) {
      if (shared_.leaders[other] == kNone) visit(other);
    });
  }

 private:
  __device__ int LeadersBefore(int32_t node) const {
    int count = 0;
    for (int other = 0; other < node; ++other) count += shared_.leaders[other] == other;
    return count;
  }

  // For the cluster that this thread's node is about to become.
  __device__ void JoinSources(NodeSet& renumbered) const {
    NodeSet joined{};
    for (int member = 0; member < nodes_; ++member) {
      if (shared_.numbers[member] == node_) joined.AddAll(shared_.sources[member]);
    }
    renumbered = {};
    joined.ForEachNode([&](int source) { renumbered.Add(shared_.numbers[source]); });
    renumbered.Remove(node_);
  }

  // In the order and precision of Pool::Mean.
  __device__ void AveragePositions() const {
    for (int64_t axis = 0; axis < finest_.axes; ++axis) {
      double sum = 0;
      int members = 0;
      for (int i = 0; i < finest_.nodes; ++i) {
        if (shared_.cluster[i] == node_) sum += finest_.values[i * finest_.axes + axis], ++members;
      }
      positions_[node_ * finest_.axes + axis] = sum / members;
    }
  }

  SharedGraph& shared_;
  const Positions<T> finest_;
  T* const positions_;
  const int node_ = threadIdx.x;
  int nodes_;
};

}  // namespace TFS_TARGET
}  // namespace tf_spline::graph
