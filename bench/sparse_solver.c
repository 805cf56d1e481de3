// sparse_solver SIDE ITERATIONS: conjugate gradients for Poisson's equation on a square grid, with
// the matrix in compressed rows. It starts over now and then, so that the work stays real.

#include <stdio.h>
#include <stdlib.h>

struct matrix {
  int rows;
  int* starts;
  int* columns;
  double* values;
};

static struct matrix laplacian(int side) {
  const int rows = side * side;
  struct matrix a = {rows, calloc(rows + 1, sizeof(int)), calloc(5 * rows, sizeof(int)),
                     calloc(5 * rows, sizeof(double))};
  int count = 0;
  for (int row = 0; row < rows; ++row) {
    const int neighbours[] = {row - side, row % side == 0 ? -1 : row - 1, row,
                              (row + 1) % side == 0 ? -1 : row + 1, row + side};
    for (int i = 0; i < 5; ++i) {
      if (neighbours[i] < 0 || neighbours[i] >= rows) continue;
      a.columns[count] = neighbours[i];
      a.values[count++] = neighbours[i] == row ? 4 : -1;
    }
    a.starts[row + 1] = count;
  }
  return a;
}

static void multiply(const struct matrix* a, const double* x, double* y) {
  for (int row = 0; row < a->rows; ++row) {
    double sum = 0;
    for (int i = a->starts[row]; i < a->starts[row + 1]; ++i)
      sum += a->values[i] * x[a->columns[i]];
    y[row] = sum;
  }
}

static double dot(int n, const double* x, const double* y) {
  double sum = 0;
  for (int i = 0; i < n; ++i) sum += x[i] * y[i];
  return sum;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const int side = atoi(argv[1]);
  const struct matrix a = laplacian(side);
  const int n = a.rows;
  double* x = calloc(4 * n, sizeof(double));
  double *r = x + n, *p = r + n, *q = p + n;
  double residual = 0;

  for (int iteration = 0; iteration < atoi(argv[2]); ++iteration) {
    if (iteration % side == 0) {
      for (int i = 0; i < n; ++i) x[i] = 0, r[i] = p[i] = 1 + (i + iteration) % 7;
      residual = dot(n, r, r);
    }
    multiply(&a, p, q);
    const double step = residual / dot(n, p, q);
    for (int i = 0; i < n; ++i) x[i] += step * p[i], r[i] -= step * q[i];
    const double next = dot(n, r, r);
    for (int i = 0; i < n; ++i) p[i] = r[i] + next / residual * p[i];
    residual = next;
  }
  printf("%.17g %.17g\n", residual, dot(n, x, x));
  return 0;
}
