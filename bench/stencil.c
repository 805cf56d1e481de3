// stencil MEBIBYTES SWEEPS [IDLE_MEBIBYTES] smooths an array in place, so that every sweep changes
// every page of it. Before that it can fill more memory, which it then leaves alone.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const size_t count = (strtoul(argv[1], NULL, 10) << 20) / sizeof(double);
  const size_t idle_size = argc > 3 ? strtoul(argv[3], NULL, 10) << 20 : 0;
  double* cells = malloc(count * sizeof *cells);
  volatile char* idle = malloc(idle_size + 1);
  if (cells == NULL || idle == NULL) return 1;
  for (size_t i = 0; i < idle_size; i += 4096) idle[i] = 1;
  for (size_t i = 0; i < count; ++i) cells[i] = (double)(i * 7919 % 1009);

  for (unsigned long sweep = strtoul(argv[2], NULL, 10); sweep > 0; --sweep) {
    double left = cells[0];
    for (size_t i = 1; i + 1 < count; ++i) {
      const double own = cells[i];
      cells[i] = (left + own + cells[i + 1]) / 3 + 1;
      left = own;
    }
  }
  double sum = 0;
  for (size_t i = 0; i < count; ++i) sum += cells[i];
  printf("%.17g\n", sum);
  return 0;
}
