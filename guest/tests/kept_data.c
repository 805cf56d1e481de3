// Leaves a marked text with the monitor and no copy of it here, says "ready", and waits for a line.
// Usage: kept_data output|file. With "file" it then prints the text as read back from that file.
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { kSize = 4096, kPieces = 64, kMarkAt = 1000, kMarkSize = 32 };

static char piece[kSize];

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const int to = strcmp(argv[1], "file") == 0 ? open("file", O_RDWR | O_CREAT, 0600) : 1;
  // The first write to a descriptor waits for all earlier output.
  if (write(2, "begun\n", 6) != 6) return 3;
  for (int number = 0; number < kPieces; ++number) {
    memset(piece, '.', kSize);
    for (volatile int i = 0; number == kPieces - 2 && i < kMarkSize; ++i) {
      piece[kMarkAt + i] = (char)('A' + i * 7 % 26);
    }
    if (write(to, piece, kSize) != kSize) return 4;
  }
  if (write(2, "ready\n", 6) != 6 || read(0, piece, 1) != 1) return 5;
  for (int number = 0; to != 1 && number < kPieces; ++number) {
    if (pread(to, piece, kSize, (off_t)number * kSize) != kSize) return 6;
    if (write(1, piece, kSize) != kSize) return 7;
  }
  return 0;
}
