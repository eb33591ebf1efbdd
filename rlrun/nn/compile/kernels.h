// What generated code calls. The order of every sum is fixed by the shapes, so a program repeats itself bit for bit.

#include <cmath>
#include <cstdint>
#include <cstring>

#define KERNEL static __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))

// As in torch, a NaN wins every comparison.
template <class T> INLINE T maximum(T a) { return a; }
template <class T> INLINE T minimum(T a) { return a; }
template <class T, class... More> INLINE T maximum(T a, T b, More... more) {
  return maximum(T((a > b) | (a != a) ? a : b), more...);
}
template <class T, class... More> INLINE T minimum(T a, T b, More... more) {
  return minimum(T((a < b) | (a != a) ? a : b), more...);
}

template <class T, class... More> INLINE int64_t argmax(T best, More... more) {
  int64_t found = 0, at = 0;
  const auto meet = [&](T x) {
    const bool better = (best == best) & !(x <= best);
    at++, found = better ? at : found, best = better ? x : best;
  };
  (meet(more), ...);
  return found;
}

template <class... T> INLINE auto sum(T... terms) { return (... + terms); }
template <class T> INLINE T complement(T x) { return ~x; }
INLINE bool complement(bool x) { return !x; }

// Exact at both ends.
template <class T> INLINE T lerp(T a, T b, T weight) {
  const bool near = std::abs(weight) < T(0.5);
  return (near ? a : b) + (near ? weight : weight - 1) * (b - a);
}

// x P(x^2) / Q(x^2), a minimax fit of the relative error over |x| <= 8. It is within 4e-7 of the library's tanh, which
// takes longer than the matrix products around it.
INLINE float fast_tanh(float x) {
  x = 8.f < x ? 8.f : x;
  x = -8.f > x ? -8.f : x;
  const float s = x * x;
  const float p = (((1.52924275e-08f * s + 2.19391012e-05f) * s + 0.00357431195f) * s + 0.134467942f) * s + 1;
  const float q = (((8.54768104e-07f * s + 0.000341571635f) * s + 0.0261747986f) * s + 0.467801235f) * s + 1;
  return x * p / q;
}
INLINE double fast_tanh(double x) { return std::tanh(x); }

KERNEL bool out_of_range(const int64_t* index, int64_t count, int64_t stride, uint64_t rows) {
  uint64_t wrong = 0;
  for (int64_t i = 0; i < count; i++) wrong |= uint64_t(index[i * stride]) >= rows;
  return wrong;
}

// Matrix products use the widest vectors that this CPU has. MKL keeps to AVX2 on AMD's, whatever they can do.
#if defined(__AVX512F__)
constexpr int LANES = 16;
#elif defined(__AVX__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif
typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef float Quad __attribute__((vector_size(16), aligned(4), may_alias));

constexpr int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

// Below, c[M, N] = a[M, K] b[K, N], and a name such as AK is the stride of `a` along K.

// A tile of `c` that fits in the registers. `b` has whole vectors, of which N columns are real.
template <int M, int N, int64_t K, int64_t AM, int64_t AK, int64_t BK, int64_t CM, int64_t CN>
KERNEL void tile(const float* __restrict a, const float* __restrict b, float* __restrict c) {
  constexpr int VECTORS = (N + LANES - 1) / LANES;
  Vector sums[M][VECTORS] = {};
  for (int64_t k = 0; k < K; k++)
    for (int m = 0; m < M; m++)
      for (int v = 0; v < VECTORS; v++) sums[m][v] += a[m * AM + k * AK] * *(const Vector*)(b + k * BK + v * LANES);
#pragma GCC unroll 16
  for (int m = 0; m < M; m++)
#pragma GCC unroll 16
    for (int v = 0; v < VECTORS; v++) {
      const Vector part = sums[m][v];
      if (CN == 1 && (v + 1) * LANES <= N)
        *(Vector*)(c + m * CM + v * LANES) = part;
      else
        for (int n = v * LANES; n < least(N, (v + 1) * LANES); n++) c[m * CM + n * CN] = part[n % LANES];
    }
}

// Copy N columns of `b` into rows of WIDTH, padded with zeros.
template <int N, int WIDTH, int64_t K, int64_t BK, int64_t BN>
KERNEL void pack(const float* __restrict b, float* __restrict packed) {
  constexpr int64_t BY_FOURS = BK == 1 && BN != 1 && N % 4 == 0 ? K / 4 * 4 : 0;
  if (N < WIDTH) std::memset(packed, 0, sizeof(float) * K * WIDTH);
  for (int n = 0; n < N; n += 4)
    for (int64_t k = 0; k < BY_FOURS; k += 4) {
      Quad in[4];
      for (int i = 0; i < 4; i++) in[i] = *(const Quad*)(b + (n + i) * BN + k);
      for (int half = 0; half < 4; half += 2) {  // two rounds of interleaving transpose four by four
        const Quad x = {in[0][half], in[1][half], in[0][half + 1], in[1][half + 1]};
        const Quad y = {in[2][half], in[3][half], in[2][half + 1], in[3][half + 1]};
        *(Quad*)(packed + (k + half) * WIDTH + n) = Quad{x[0], x[1], y[0], y[1]};
        *(Quad*)(packed + (k + half + 1) * WIDTH + n) = Quad{x[2], x[3], y[2], y[3]};
      }
    }
  for (int64_t k = BY_FOURS; k < K; k++)
    for (int n = 0; n < N; n++) packed[k * WIDTH + n] = b[k * BK + n * BN];
}

// All rows of a few columns. Six rows of two vectors keep twelve sums in the sixteen registers.
template <int64_t M, int N, int64_t K, int64_t AM, int64_t AK, int64_t BK, int64_t BN, int64_t CM, int64_t CN>
INLINE void panel(const float* a, const float* b, float* c) {
  constexpr int WIDTH = (N + LANES - 1) / LANES * LANES, ROWS = WIDTH > LANES ? 6 : 8;
  constexpr int64_t LEFT = M % ROWS, WHOLE = M - LEFT;
  if constexpr (BN != 1 || N < WIDTH || (M > 4 * ROWS && BK > WIDTH && K * BK > 4096)) {
    alignas(64) float packed[K * WIDTH];
    pack<N, WIDTH, K, BK, BN>(b, packed);
    for (int64_t m = 0; m < WHOLE; m += ROWS) tile<ROWS, N, K, AM, AK, WIDTH, CM, CN>(a + m * AM, packed, c + m * CM);
    if constexpr (LEFT > 0) tile<LEFT, N, K, AM, AK, WIDTH, CM, CN>(a + WHOLE * AM, packed, c + WHOLE * CM);
  } else {
    for (int64_t m = 0; m < WHOLE; m += ROWS) tile<ROWS, N, K, AM, AK, BK, CM, CN>(a + m * AM, b, c + m * CM);
    if constexpr (LEFT > 0) tile<LEFT, N, K, AM, AK, BK, CM, CN>(a + WHOLE * AM, b, c + WHOLE * CM);
  }
}

// `a` is contiguous, and `b` is too unless its stride is 0.
template <int64_t K, int64_t BK> INLINE float dot(const float* __restrict a, const float* __restrict b) {
  constexpr int CHAINS = K >= 16 * LANES ? 4 : 1;
  constexpr int64_t WHOLE = K / (CHAINS * LANES) * (CHAINS * LANES);
  Vector sums[CHAINS] = {};
  for (int64_t k = 0; k < WHOLE; k += CHAINS * LANES)
    for (int i = 0; i < CHAINS; i++) {
      const Vector x = *(const Vector*)(a + k + i * LANES);
      sums[i] += BK ? x * *(const Vector*)(b + k + i * LANES) : x * *b;
    }
  for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];
  Quad four = {};
  for (int i = 0; i < LANES; i += 4) four += Quad{sums[0][i], sums[0][i + 1], sums[0][i + 2], sums[0][i + 3]};
  float total = (four[0] + four[2]) + (four[1] + four[3]);
  for (int64_t k = WHOLE; k < K; k++) total += a[k] * b[k * BK];
  return total;
}

template <int64_t M, int64_t N, int64_t K, int64_t AM, int64_t AK, int64_t BK, int64_t BN, int64_t CM, int64_t CN>
KERNEL void matmul(const float* a, const float* b, float* c) {
  if constexpr (N < LANES / 2 + 1 && AK == 1 && (K >= 4 * LANES || N == 1)) {  // too few columns to fill a vector
    for (int64_t n = 0; n < N; n++) {
      float column[BK > 1 ? K : 1];
      if (BK > 1) for (int64_t k = 0; k < K; k++) column[k] = b[k * BK + n * BN];
      const float* along = BK > 1 ? column : b + n * BN;
      for (int64_t m = 0; m < M; m++) c[m * CM + n * CN] = dot<K, least(BK, 1)>(a + m * AM, along);
    }
  } else if constexpr (N < LANES && N < M && AM == 1) {
    matmul<N, M, K, BN, BK, AK, AM, CN, CM>(b, a, c);
  } else {
    constexpr int64_t WIDTH = LANES * (M < 3 ? 4 : 2), LEFT = N % WIDTH, WHOLE = N - LEFT;
    if constexpr (WHOLE > 0)
      for (int64_t n = 0; n < WHOLE; n += WIDTH) panel<M, WIDTH, K, AM, AK, BK, BN, CM, CN>(a, b + n * BN, c + n * CN);
    if constexpr (LEFT > 0) panel<M, LEFT, K, AM, AK, BK, BN, CM, CN>(a, b + WHOLE * BN, c + WHOLE * CN);
  }
}
