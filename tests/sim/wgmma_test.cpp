#include "sim/harness.h"

namespace tw::sim {
namespace {

// The copy engine lays the operands out, in panels as wide as the swizzle, or of 16 bytes without one.
TEST(Wgmma, ReadsBothOrdersInEverySwizzle) {
  constexpr int kSize = 64;
  const std::vector<float> a = small_integers(kSize * kSize, 1), b = small_integers(kSize * kSize, 2);
  for (const int swizzle : {0, 32, 64, 128}) {
    TestKernel kernel("TW_TENSOR_MAP A, TW_TENSOR_MAP B, float* c, int mode",
                      "constexpr int S = " + std::to_string(swizzle) + R"(;
      constexpr int width = S ? S : 16, panel = 64 * width;
      const int bar = shared + 16384;
      if (t == 0) {
        tw_mbarrier_init(bar, 1);
        tw_mbarrier_expect(bar, 16384);
        for (int p = 0; p < 128 / width; ++p) {
          tw_tma_load<2>(shared + p * panel, A, bar, p * width / 2, 0);
          tw_tma_load<2>(shared + 8192 + p * panel, B, bar, p * width / 2, 0);
        }
      }
      tw_barrier(0, 128);
      tw_mbarrier_wait(bar, 0);
      const auto k_major = [](int base, int k) {
        return tw_wgmma_descriptor<S, S ? 16 : panel, 8 * width>(base + k * 32 / width * panel + k * 32 % width);
      };
      const auto mn_major = [](int base, int k) {
        return tw_wgmma_descriptor<S, S ? panel : 128, S ? 8 * S : panel>(base + k * 16 * width);
      };
      float d[32];
      tw_wgmma_fence();
      for (int k = 0; k < 4; ++k) {
        if (mode == 0) tw_wgmma<64, tw_bfloat16, false, true>(d, k_major(shared, k), mn_major(shared + 8192, k), k);
        if (mode == 1) tw_wgmma<64, tw_bfloat16, true, false>(d, mn_major(shared, k), k_major(shared + 8192, k), k);
        tw_wgmma_commit();
      }
      tw_wgmma_wait<0>();
      for (int i = 0; i < 16; ++i) tw_store_global<2>(c + (t / 32 * 16 + t % 32 / 4 + i % 2 * 8) * 64 + i / 2 * 8 + t % 4 * 2, d + 2 * i);
    )");
    std::vector<std::uint16_t> operands[2][2] = {
        {to_bfloat16(a), to_bfloat16(b)},
        {to_bfloat16(transposed(a, kSize, kSize)), to_bfloat16(transposed(b, kSize, kSize))}};
    for (const int mode : {0, 1}) {
      const auto map = [&](std::vector<std::uint16_t>& matrix) {
        kernel.allow(matrix);
        return matrix_map(matrix, kSize, kSize, kSize, std::max(swizzle, 16) / 2, swizzle);
      };
      std::vector<float> c(kSize * kSize);
      kernel.run({.threads = 128, .shared_bytes = 16392}, map(operands[mode][0]), map(operands[mode][1]), c,
                 mode);
      EXPECT_EQ(c, product(a, b, kSize, kSize, kSize)) << "swizzle " << swizzle << ", mode " << mode;
    }
  }
}

// One instruction, repeated, on unswizzled operands of 64 and 16 rows of 32 bytes.
class WgmmaTypes : public testing::Test {
 protected:
  enum Mode : std::uint8_t { e4m3, e5m2, s8, u8, tf32, transposing };

  static TestKernel& kernel() {
    static TestKernel built("const int* a, const int* b, int* c, int mode, int from_registers, int times", R"(
      const int row = t / 32 * 16 + t % 32 / 4;
      const auto place = [](int word) { return word / 64 * 256 + word % 8 / 4 * 128 + word / 8 % 8 * 16 + word % 4 * 4; };
      int x[4], word;
      for (int i = t; i < 640; i += 128) {
        tw_load_global<1>(&word, i < 512 ? a + i : b + i - 512);
        tw_store_shared<1>(shared + place(i), &word);
      }
      for (int i = 0; i < 4; ++i) tw_load_global<1>(x + i, a + (row + i % 2 * 8) * 8 + i / 2 * 4 + t % 4);
      tw_proxy_fence();
      tw_barrier(0, 128);
      const long long left = tw_wgmma_descriptor<0, 128, 256>(shared), right = left + 128;
      float d[8]; int e[8];
      #define RUN(Mode, T, acc) if (mode == Mode && from_registers) tw_wgmma_from_registers<16, T, false>(acc, (const T*)x, right, n); \
                                else if (mode == Mode) tw_wgmma<16, T, false, false>(acc, left, right, n);
      tw_wgmma_fence();
      for (int n = 0; n < times; ++n) {
        RUN(0, tw_float8_e4m3fn, d) RUN(1, tw_float8_e5m2, d) RUN(2, signed char, e) RUN(3, unsigned char, e) RUN(4, float, d)
        if (mode == 5) tw_wgmma<16, signed char, false, true>(e, left, right, n);
      }
      tw_wgmma_commit();
      tw_wgmma_wait<0>();
      if (mode != 2 && mode != 3) __builtin_memcpy(e, d, 32);
      for (int i = 0; i < 4; ++i) tw_store_global<2>(c + (row + i % 2 * 8) * 16 + i / 2 * 8 + t % 4 * 2, e + 2 * i);
    )");
    return built;
  }

  template <class Sum, class T>
  static std::vector<Sum> multiply(Mode mode, const std::vector<T>& a, const std::vector<T>& b,
                                   int times = 1) {
    std::vector<Sum> from_shared(64 * 16), from_registers(64 * 16);
    kernel().run({.threads = 128}, a, b, from_shared, int{mode}, 0, times);
    kernel().run({.threads = 128}, a, b, from_registers, int{mode}, 1, times);
    EXPECT_EQ(from_shared, from_registers);
    return from_shared;
  }

  /// `codes` are those of -3 to 3, plus `offset`.
  template <class Sum, class T>
  static void expect_exact(Mode mode, std::array<T, 7> codes, float offset = 0) {
    constexpr int kDepth = 32 / sizeof(T);
    std::vector<float> a = small_integers(64 * kDepth, 1), b = small_integers(16 * kDepth, 2);
    std::vector<T> x, y;
    for (float& value : a) x.push_back(codes[static_cast<int>(value) + 3]), value += offset;
    for (float& value : b) y.push_back(codes[static_cast<int>(value) + 3]), value += offset;
    const std::vector<float> expected = product(a, transposed(b, 16, kDepth), 64, 16, kDepth);
    EXPECT_EQ(multiply<Sum>(mode, x, y), std::vector<Sum>(expected.begin(), expected.end())) << int{mode};
  }
};

TEST_F(WgmmaTypes, MultipliesEachType) {
  expect_exact<float, std::uint8_t>(e4m3, {0xC4, 0xC0, 0xB8, 0, 0x38, 0x40, 0x44});
  expect_exact<float, std::uint8_t>(e5m2, {0xC2, 0xC0, 0xBC, 0, 0x3C, 0x40, 0x42});
  expect_exact<int, std::int8_t>(s8, {-3, -2, -1, 0, 1, 2, 3});
  expect_exact<int, std::uint8_t>(u8, {197, 198, 199, 200, 201, 202, 203}, 200);
  expect_exact<float, float>(tf32, {-3, -2, -1.0009F, 0, 1.0009F, 2, 3});
}

TEST_F(WgmmaTypes, KeepsFourteenBitsOfAnFp8Sum) {
  const std::vector<std::uint8_t> a(64 * 32, 0x39), b(16 * 32, 0x39);  // 1.125
  EXPECT_EQ(multiply<float>(e4m3, a, b, 4)[0], 128 * 1.125F * 1.125F);
  EXPECT_LT(multiply<float>(e4m3, a, b, 64)[0], 0.995F * 2048 * 1.125F * 1.125F);
}

TEST_F(WgmmaTypes, TransposesOnlySixteenBits) {
  std::vector<int> a(512), b(128), c(1024);
  EXPECT_THAT(kernel().fault({.threads = 128}, a, b, c, int{transposing}, 0, 1),
              says("transposes only 16-bit", "int8"));
}

class WgmmaFromRegisters : public testing::Test {
 protected:
  static TestKernel& kernel() {
    static TestKernel built("const tw_bfloat16* a, const tw_bfloat16* b, float* c, int bug", R"(
      const int row = t / 32 * 16 + t % 32 / 4;
      tw_bfloat16 x[8], y;
      for (int i = 0; i < 4; ++i) tw_load_global<2>(x + 2 * i, a + (row + i % 2 * 8) * 16 + i / 2 * 8 + t % 4 * 2);
      tw_load_global<1>(&y, b + t);
      tw_store_shared<1>(shared + 2 * t, &y);
      if (bug != 1) tw_proxy_fence();
      if (bug != 2) tw_barrier(0, 128);
      const long long right = tw_wgmma_descriptor<0, 128, 0>(shared);
      float d[4] = {1, 1, 1, 1}; float e[4];
      if (bug != 3) tw_wgmma_fence();
      if (bug == 4) d[0] = 2;
      tw_wgmma_from_registers<8, tw_bfloat16, true>(d, x, right, true);
      tw_wgmma_commit();
      tw_wgmma_from_registers<8, tw_bfloat16, true>(e, x, right, false);
      if (bug != 5) tw_wgmma_commit();
      tw_wgmma_wait<1>();
      for (int i = 0; i < 2; ++i) tw_store_global<2>(c + (row + 8 * i) * 8 + t % 4 * 2, d + 2 * i);
      if (bug == 6) c[0] = e[1] > 0; if (bug == -1) *e *= t; if (bug == -2) y = x[1]; if (bug == -3) *d = *e;
      if (bug == 7 && t == 70) x[3].bits ^= 1;
      if (bug != 8) tw_wgmma_wait<0>();
      for (int i = 0; i < 2; ++i) tw_store_global<2>(c + 512 + (row + 8 * i) * 8 + t % 4 * 2, (bug == -3 ? d : e) + 2 * i);
      if (bug != 9) tw_barrier(0, 128);
      tw_store_shared<1>(shared + 2 * t, &y);
      if (bug == 11) tw_wgmma_fence();
      if (bug >= 10) tw_wgmma<8, tw_bfloat16, false, false>(d, tw_wgmma_descriptor<128, 16, 0>(shared + 128), right, true);
    )");
    return built;
  }

  std::string fault(int bug) {
    return kernel().fault({.threads = 128}, to_bfloat16(a), to_bfloat16(b), c, bug);
  }

  std::vector<float> a = small_integers(64 * 16, 1), b = small_integers(16 * 8, 2),
                     c = std::vector<float>(1024);
};

TEST_F(WgmmaFromRegisters, DeliversGroupsInOrder) {
  ASSERT_EQ(fault(0), "no fault");
  const std::vector<float> expected = product(a, b, 64, 8, 16);
  for (int i = 0; i < 512; ++i) {
    ASSERT_EQ(c[i], expected[i] + 1);
    ASSERT_EQ(c[512 + i], expected[i]);
  }
}

TEST_F(WgmmaFromRegisters, NeedsItsFencesAndWaits) {
  EXPECT_THAT(fault(1), says("a proxy fence is missing", "user.py:6", "user.py:13", "threads 0-127"));
  EXPECT_THAT(fault(2), says("a barrier is missing"));
  EXPECT_THAT(fault(3), says("a wgmma fence is missing"));
  EXPECT_THAT(fault(4), says("a wgmma fence is missing", "written since"));
  EXPECT_THAT(fault(5), says("the accumulator of a wgmma in flight is used", "user.py:18"));
  EXPECT_THAT(fault(6), says("the accumulator of a wgmma in flight is used", "user.py:15", "user.py:19"));
  EXPECT_THAT(fault(7), says("the register operand", "thread 70"));
  EXPECT_THAT(fault(8), says("the accumulator of a wgmma in flight is used", "user.py:22"));
  EXPECT_THAT(fault(-1), says("the accumulator of a wgmma in flight was written", "user.py:15"));
  EXPECT_THAT(fault(-2), says("the register operand of a wgmma in flight is used", "user.py:19"));
  EXPECT_THAT(fault(-3), says("read from the accumulator", "user.py:22"));
  EXPECT_THAT(fault(9), says("wgmma may still be reading it"));
  EXPECT_THAT(fault(10), says("a wgmma fence is missing"));
  EXPECT_THAT(fault(11), says("misaligned operand"));
}

}  // namespace
}  // namespace tw::sim
