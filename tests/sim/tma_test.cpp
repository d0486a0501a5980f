#include <numeric>

#include "sim/harness.h"

namespace tw::sim {
namespace {

/// Loads a box, and copies shared memory to `image` as it lies.
TestKernel box_loader() {
  return {"TW_TENSOR_MAP map, int rank, int bytes, int at, int x, int y, int* image", R"(
    const int bar = shared + 4088;
    tw_tma_prefetch(map);
    tw_mbarrier_init(bar, 1);
    tw_mbarrier_expect(bar, bytes);
    if (rank == 2) tw_tma_load<2>(shared + at, map, bar, x, y);
    if (rank == 5) tw_tma_load<5>(shared + at, map, bar, x, y, 1, 0, 1);
    tw_mbarrier_wait(bar, 0);
    for (int i = 0, value; i < bytes / 4; ++i) { tw_load_shared<1>(&value, shared + at + 4 * i); tw_store_global<1>(image + i, &value); }
  )"};
}

std::vector<int> counting(int count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 1);
  return values;
}

TEST(Tma, SwizzlesAsTheManualDraws) {
  TestKernel kernel = box_loader();
  std::vector<int> source = counting(256), image(256);
  kernel.allow(source);
  // Which 16-byte piece of its row starts each of eight rows.
  const std::map<int, std::vector<int>> first_pieces = {
      {32, {0, 0, 0, 0, 1, 1, 1, 1}}, {64, {0, 0, 1, 1, 2, 2, 3, 3}}, {128, {0, 1, 2, 3, 4, 5, 6, 7}}};
  for (const auto& [swizzle, first] : first_pieces) {
    const int width = swizzle / 4;
    kernel.run({.threads = 1}, matrix_map(source, 8, 32, 8, width, swizzle), 2, 8 * swizzle, 0, 0, 0, image);
    for (int i = 0; i < 8 * width; ++i)
      ASSERT_EQ(image[i], source[i / width * 32 + (i % width ^ 4 * first[i / width])]) << swizzle << " " << i;
  }
}

TEST(Tma, FillsOutsideTheArrayWithZerosAtRankFive) {
  TestKernel kernel = box_loader();
  std::vector<int> source = counting(8 * 2 * 2 * 2 * 2), image(16 * 2 * 2 * 2);
  kernel.allow(source);
  const TensorMap map{source.data(), 5, 4, {6, 2, 2, 2, 2}, {32, 64, 128, 256}, {16, 2, 2, 2, 1}, 0};
  kernel.run({.threads = 1}, map, 5, 512, 128, -4, -1, image);
  for (int i = 0; i < 128; ++i) {
    const int x = i % 16 - 4, y = i / 16 % 2 - 1, z = i / 32 % 2 + 1, w = i / 64;
    const bool inside = x >= 0 && x < 6 && y >= 0 && z < 2;
    ASSERT_EQ(image[i], inside ? source[x + 8 * y + 16 * z + 32 * w + 64] : 0) << i;
  }
}

TEST(Tma, KeepsTheHardwaresRules) {
  TestKernel kernel = box_loader();
  std::vector<int> source = counting(256), image(512);
  kernel.allow(source);
  const TensorMap map = matrix_map(source, 8, 32, 8, 32, 128);
  const auto fault = [&](int rank, int bytes, int at, int x) {
    return kernel.fault({.threads = 1}, map, rank, bytes, at, x, 0, image);
  };
  EXPECT_THAT(fault(2, 1024, 512, 0), says("aligned to 1024"));
  EXPECT_THAT(fault(2, 1024, 4096, 0), says("out-of-bounds"));
  EXPECT_THAT(fault(2, 1024, 0, 2), says("innermost coordinate"));
  EXPECT_THAT(fault(5, 1024, 0, 0), says("rank 2"));
  EXPECT_THAT(fault(2, 2048, 0, 0), says("deadlock", "1024 bytes"));
}

TEST(Tma, StoresForAWarpAndClips) {
  TestKernel kernel("TW_TENSOR_MAP map, int y, int omit", R"(
    for (int round = 0; round < 2; ++round) {
      const int value = 100 * round + t;
      tw_store_shared<1>(shared + 4 * t, &value);
      if (omit == 0 || omit == 3) tw_proxy_fence();
      tw_warp_barrier();
      if (t == 0) {
        if (omit == 1) tw_proxy_fence();
        tw_tma_store<2>(map, shared, 0, y + 4 * round);
        tw_tma_store_commit();
        tw_tma_store_wait<0>();
      }
      if (omit != 3) tw_warp_barrier();
    }
  )");
  std::vector<int> out(64, -1);
  kernel.allow(out);
  const TensorMap map{out.data(), 2, 4, {4, 6}, {32}, {8, 4}, 0},
      ragged{out.data(), 2, 4, {7, 6}, {32}, {8, 4}, 0};
  kernel.run({}, map, 0, 0);
  for (int i = 0; i < 64; ++i) ASSERT_EQ(out[i], i % 8 >= 4 || i >= 48 ? -1 : i / 32 * 100 + i % 32) << i;
  EXPECT_EQ(kernel.fault({}, map, 0, 1), "no fault");
  EXPECT_THAT(kernel.fault({}, map, 0, 2), says("a proxy fence is missing", "user.py:4", "user.py:9"));
  EXPECT_THAT(kernel.fault({}, map, 0, 3), says("race on shared memory"));
  EXPECT_THAT(kernel.fault({}, map, -1, 0), says("negative coordinate"));
  EXPECT_THAT(kernel.fault({}, ragged, 0, 0), says("overruns rows of 7 elements"));
}

TEST(TensorMap, KeepsTheDriversLimits) {
  std::vector<int> array(64);
  const TensorMap good = matrix_map(array, 8, 8, 8, 8, 32);
  const auto expect = [&](const char* message, auto spoil) {
    TensorMap map = good;
    spoil(map);
    EXPECT_THAT([&] { map.check(); }, testing::ThrowsMessage<SimulationError>(says(message)));
  };
  expect("base", [&](TensorMap& map) { map.base = array.data() + 1; });
  expect("rank", [](TensorMap& map) { map.rank = 6; });
  expect("has size 0", [](TensorMap& map) { map.sizes[1] = 0; });
  expect("stride", [](TensorMap& map) { map.strides[0] = 40; });
  expect("stride", [](TensorMap& map) { map.strides[0] = -32; });
  expect("1 to 256", [](TensorMap& map) { map.box[1] = 257; });
  expect("multiple of 16", [](TensorMap& map) { map.box[0] = 6; });
  expect("swizzle of 32", [](TensorMap& map) { map.box[0] = 16; });
}

}  // namespace
}  // namespace tw::sim
