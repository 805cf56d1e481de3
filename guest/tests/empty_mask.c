// Stores to a page that nothing else touches, through a mask that selects no byte.
//
// build: dynamic -g

#include <immintrin.h>
#include <stdio.h>

enum { kPage = 4096, kRounds = 3000, kPause = 10000 };

_Alignas(kPage) float untouched[kPage / sizeof(float)];

__attribute__((target("avx"))) int main(void) {
  __m128i nothing = _mm_setzero_si128();
  for (int round = 0; round < kRounds; ++round) {
    __asm__ volatile("" : "+x"(nothing));
    _mm_maskstore_ps(untouched, nothing, _mm_set1_ps(1));
    for (int i = 0; i < kPause; ++i) __asm__ volatile("");
  }
  puts("done");
}
