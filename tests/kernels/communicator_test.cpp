// The same tests for every back end. Those for MPI run when mpirun starts this program on 4 ranks.
#include "spmdcheck/kernels/run/run.h"
#include "support/helpers.h"

namespace spmdcheck::detail {
namespace {

using Floats = std::vector<float>;
using Body = std::function<void(Device&, Communicator&)>;

class Collectives : public testing::TestWithParam<std::pair<Backend, Comm>> {
 protected:
  void SetUp() override {
    const auto [backend, comm] = GetParam();
    if ((comm == Comm::mpi) != under_mpirun())
      GTEST_SKIP() << "MPI is tested under mpirun, and nothing else is";
    static const std::unique_ptr<Wire> processes = under_mpirun() ? open_mpi() : nullptr;
    try {
      runner_.emplace(backend, comm, builtin_module(backend), processes.get());
    } catch (const std::runtime_error& error) {
      if (backend != Backend::cuda) throw;
      GTEST_SKIP() << error.what();
    }
    if (runner_->run({}).most_ranks < 4) GTEST_SKIP() << "this needs 4 ranks";
    first_rank_ = processes ? processes->rank() : 0;
  }

  /// By rank, for the ranks of this process.
  std::map<int, RankReply> run(const Mesh& mesh, const Body& body) {
    Job job;
    job.mesh = mesh;
    job.most_steps = INT64_MAX;
    std::map<int, RankReply> replies;
    for (RankReply& reply :
         runner_->run_here(job, [&](Device& device, Communicator& world, RankReply& /*reply*/) {
           body(device, world);
           return Fault{};
         })) {
      replies.emplace(first_rank_ + replies.size(), std::move(reply));
    }
    return replies;
  }

  void expect_success(const Mesh& mesh, const Body& body) {
    for (const auto& [rank, reply] : run(mesh, body))
      EXPECT_EQ(reply.report.fault.message, "") << "on rank " << rank;
  }

  /// Every rank but those `excused` must get an error with this in it.
  void expect_error(const Mesh& mesh, const std::string& part, const Body& body, int excused = -1) {
    for (const auto& [rank, reply] : run(mesh, body)) {
      if (rank == excused) continue;
      EXPECT_EQ(reply.report.fault.kind, FaultKind::mismatch);
      EXPECT_TRUE(has(reply.report.fault.message, part));
    }
  }

 private:
  std::optional<Runner> runner_;
  int first_rank_ = 0;
};

/// What a collective leaves in a buffer of `count` floats.
Floats result_of(Device& device, const Floats& own, size_t count,
                 const std::function<void(void*, void*)>& call) {
  const DeviceBuffer send(device, own);
  const DeviceBuffer receive(device, Floats(count, -1));
  call(send.data(), receive.data());
  Floats result(count);
  device.download(result.data(), receive.data(), count * sizeof(float));
  return result;
}

void sum(Device& device, Communicator group, int64_t count = 1, DType dtype = DType::float32) {
  result_of(device, Floats(8), 8,
            [&](void* from, void* to) { group.all_reduce(from, to, count, dtype, Reduction::sum); });
}

TEST_P(Collectives, GiveWhatTheyShould) {
  expect_success({4}, [](Device& device, Communicator& world) {
    const auto r = static_cast<float>(world.rank());
    constexpr DType kType = DType::float32;
    EXPECT_EQ(result_of(device, {r, 10 * r}, 8,
                        [&](void* from, void* to) { world.all_gather(from, to, 2, kType); }),
              Floats({0, 0, 1, 10, 2, 20, 3, 30}));
    const auto reduced = [&](Reduction how) {
      return result_of(device, {r + 1, -r, 2}, 3,
                       [&](void* from, void* to) { world.all_reduce(from, to, 3, kType, how); });
    };
    EXPECT_EQ(reduced(Reduction::sum), Floats({10, -6, 8}));
    EXPECT_EQ(reduced(Reduction::avg), Floats({2.5, -1.5, 2}));
    EXPECT_EQ(reduced(Reduction::prod), Floats({24, 0, 16}));
    EXPECT_EQ(reduced(Reduction::max), Floats({4, 0, 2}));
    EXPECT_EQ(reduced(Reduction::min), Floats({1, -3, 2}));
    EXPECT_EQ(
        result_of(device, {r, r + 1, r + 2, r + 3}, 1,
                  [&](void* from, void* to) { world.reduce_scatter(from, to, 1, kType, Reduction::sum); }),
        Floats({6 + 4 * r}));
    EXPECT_EQ(
        result_of(device, {r, 7}, 2, [&](void* from, void* to) { world.broadcast(from, to, 2, kType, 2); }),
        Floats({2, 7}));
  });
}

TEST_P(Collectives, AnAverageScalesBeforeItSums) {
  expect_success({4}, [](Device& device, Communicator& world) {
    const Floats huge = {0x1p127F};
    EXPECT_EQ(result_of(device, huge, 1,
                        [&](void* from, void* to) {
                          world.all_reduce(from, to, 1, DType::float32, Reduction::avg);
                        }),
              huge);
  });
}

TEST_P(Collectives, AllToAllTakesUnevenAndEmptyParts) {
  expect_success({4}, [](Device& device, Communicator& world) {
    // Each rank sends as many elements to a rank as that rank's number.
    const auto r = static_cast<float>(world.rank());
    Floats wanted;
    for (int from = 0; from < 4; ++from)
      wanted.insert(wanted.end(), world.rank(), static_cast<float>(10 * from) + r);
    const Floats own = {10 * r + 1, 10 * r + 2, 10 * r + 2, 10 * r + 3, 10 * r + 3, 10 * r + 3};
    EXPECT_EQ(result_of(device, own, wanted.size(),
                        [&](void* from, void* to) {
                          world.all_to_all(from, {0, 1, 2, 3}, to, std::vector<int64_t>(4, world.rank()),
                                           DType::float32);
                        }),
              wanted);
  });
}

TEST_P(Collectives, EachMeshAxisHasItsGroups) {
  expect_success({2, 2}, [](Device& device, Communicator& world) {
    const auto gathered = [&](const std::vector<int>& axes) {
      Communicator group = world.along(axes);
      return result_of(device, {static_cast<float>(world.rank())}, group.size(),
                       [&](void* from, void* to) { group.all_gather(from, to, 1, DType::float32); });
    };
    EXPECT_EQ(gathered({0}), world.rank() % 2 == 0 ? Floats({0, 2}) : Floats({1, 3}));
    EXPECT_EQ(gathered({1}), world.rank() < 2 ? Floats({0, 1}) : Floats({2, 3}));
    EXPECT_EQ(gathered({0, 1}), Floats({0, 1, 2, 3}));
  });
}

TEST_P(Collectives, DisagreementNamesTheRanks) {
  expect_error({4},
               "rank 0 calls all_reduce(1 x float32, sum), but rank 2 calls all_reduce(2 x float32, sum)",
               [](Device& device, Communicator& world) { sum(device, world, world.rank() == 2 ? 2 : 1); });
  expect_error({4}, "but rank 3 calls all_reduce(1 x int32, sum)", [](Device& device, Communicator& world) {
    sum(device, world, 1, world.rank() == 3 ? DType::int32 : DType::float32);
  });
  expect_error({4}, "but rank 1 calls all_gather(1 x float32)", [](Device& device, Communicator& world) {
    if (world.rank() != 1) return sum(device, world);
    result_of(device, {1}, 4, [&](void* from, void* to) { world.all_gather(from, to, 1, DType::float32); });
  });
  expect_error(
      {4}, "rank 0 sends 1 elements to rank 3, which expects 2", [](Device& device, Communicator& world) {
        result_of(device, Floats(4), 5, [&](void* from, void* to) {
          world.all_to_all(from, {1, 1, 1, 1}, to, {world.rank() == 3 ? 2 : 1, 1, 1, 1}, DType::float32);
        });
      });
  expect_success({4}, [](Device& device, Communicator& world) { sum(device, world); });
}

TEST_P(Collectives, ARankThatNeverComesIsNoHang) {
  expect_error(
      {4}, "rank 2 has finished",
      [](Device& device, Communicator& world) {
        if (world.rank() != 2) sum(device, world);
      },
      /*excused=*/2);
}

TEST_P(Collectives, ACycleAcrossGroupsIsNoHang) {
  expect_error({2, 2}, "rank 1 waits in all_reduce(1 x float32, sum) of ranks 1, 3",
               [](Device& device, Communicator& world) {
                 const int first = world.rank() == 0 || world.rank() == 3 ? 1 : 0;
                 sum(device, world.along({first}));
                 sum(device, world.along({1 - first}));
               });
}

INSTANTIATE_TEST_SUITE_P(
    On, Collectives,
    testing::Values(std::pair(Backend::emulator, Comm::threads), std::pair(Backend::emulator, Comm::nccl),
                    std::pair(Backend::emulator, Comm::mpi), std::pair(Backend::cuda, Comm::threads),
                    std::pair(Backend::cuda, Comm::nccl)),
    [](const auto& info) {
      return std::string(name_of(info.param.first)).append("_").append(name_of(info.param.second));
    });

}  // namespace
}  // namespace spmdcheck::detail
